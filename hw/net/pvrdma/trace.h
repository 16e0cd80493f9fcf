#include "trace/trace-hw_net_pvrdma.h"
