# SPDX-License-Identifier: GPL-2.0-or-later
# Set PVRDMA_BUNDLE to the address of a release's archive. The job needs no privileges.
rdma:
  image: debian:13
  variables:
    PVRDMA_CACHE: $CI_PROJECT_DIR/.pvrdma
  cache:
    paths: [.pvrdma]
  before_script:
    - apt-get update && apt-get install -y curl xz-utils ibverbs-providers rdmacm-utils
    - mkdir /opt/pvrdma
    - curl -fsSL -- "$PVRDMA_BUNDLE" | tar -xJ --strip-components=1 -C /opt/pvrdma
    - export PATH="/opt/pvrdma/bin:$PATH"
  script:
    - pvrdma-lab up --host-root --logs logs -- ./rping.sh
  artifacts:
    when: on_failure
    paths: [logs]
