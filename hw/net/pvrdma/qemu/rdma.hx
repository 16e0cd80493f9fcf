
    {
        .name       = "rdma",
        .args_type  = "",
        .params     = "",
        .help       = "show RDMA devices and their queue pairs",
    },

SRST
  ``info rdma``
    Show RDMA devices and their queue pairs.
ERST
