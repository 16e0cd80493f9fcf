/* SPDX-License-Identifier: GPL-2.0-or-later */

NotifierList netfilter_add_notifiers;
