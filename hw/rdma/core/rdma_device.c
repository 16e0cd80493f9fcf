/*
 * Handing work to the device's threads: jobs, runs and wake-ups.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_device.h"

#include <sys/eventfd.h>

bool rdma_device_control(RdmaDevice *dev, RdmaJob *job, void *data)
{
    if (dev->backend->ops->queue_job) {
        dev->backend->ops->queue_job(dev->backend, job, data);
        return true;
    }
    job(dev, data);
    return false;
}

void rdma_device_wait(RdmaDevice *dev)
{
    RDMA_BACKEND_CALL(dev, wait_for_jobs, dev->backend);
}

void rdma_device_schedule(RdmaDevice *dev)
{
    dev->schedule(dev->timers.runner);
}

void rdma_device_wake_vcpus(RdmaDevice *dev)
{
    if (G_UNLIKELY(RDMA_LOAD(dev->polling.sleeping_vcpus))) {
        eventfd_write(dev->polling.vcpu_wake_fd, 1);
    }
}
