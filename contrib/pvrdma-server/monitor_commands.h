/*
 * What each QMP command does.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_MONITOR_COMMANDS_H
#define SERVER_MONITOR_COMMANDS_H

#include "monitor.h"

MonitorRun monitor_run;

#endif
