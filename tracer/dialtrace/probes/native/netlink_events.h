/* Turns netlink's answers into events. They can run to a hundred thousand, so not in Python. */
#pragma once

#include <linux/netlink.h>

#include "inputs.h"

/* Each fills in all but the head's `netns` and `time_ns`, and is false for a message of no interest. */
bool event_of_socket(union event *event, const struct nlmsghdr *message);
bool event_of_conntrack_entry(union event *event, const struct nlmsghdr *message);
