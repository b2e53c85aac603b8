/*
 * What each `handshake` value means, for every source.
 *
 *   unseen       the handshake came before the trace
 *   connected    a SYN-ACK answered the SYN
 *   refused      a RST answered it
 *   unreachable  an ICMP error answered it, or there was no route
 *   local_error  it failed in some other way before a packet was sent
 *   timeout      no answer, and the client stopped after a second or more
 *   abandoned    no answer, and the client stopped sooner, as Happy Eyeballs does
 *   pending      no answer yet
 *
 * Giving up sends no packet. So in a capture a client has stopped only once its next SYN is
 * overdue, and it lasted a second only if it retried.
 */
#include "handshake.h"

#define FIRST_RETRY_US 1000000 /* RFC 6298, 2.1 */
#define TIMER_SLACK_US 100000
#define LONGEST_RETRY_US 120000000 /* Linux's TCP_RTO_MAX */

/*
 * Retries come at 1, 3, 7 s, or at 1, 2, 3, 4, 5, 7, 11 s since Linux 6.5. Under either, the wait
 * is at most the time so far plus a second. The kernel's timer wheel fires up to an eighth late.
 */
static bool retry_is_overdue(const struct connect_facts *facts)
{
	int64_t so_far_us = facts->last_syn_us - facts->first_syn_us;
	int64_t wait_us = so_far_us < LONGEST_RETRY_US ? so_far_us + FIRST_RETRY_US : LONGEST_RETRY_US;

	return facts->now_us - facts->last_syn_us > wait_us + wait_us / 8 + TIMER_SLACK_US;
}

enum handshake handshake_of(const struct connect_facts *facts)
{
	if (!facts->start_seen)
		return HANDSHAKE_UNSEEN;
	switch (facts->answer) {
	case ANSWER_SYN_ACK:
		return HANDSHAKE_CONNECTED;
	case ANSWER_RESET:
		return HANDSHAKE_REFUSED;
	case ANSWER_UNREACHABLE:
		return HANDSHAKE_UNREACHABLE;
	case ANSWER_LOCAL_ERROR:
		return HANDSHAKE_LOCAL_ERROR;
	case ANSWER_NONE:
		break;
	}
	if (facts->waiting == WAITING_STOPPED)
		return facts->now_us - facts->first_syn_us >= FIRST_RETRY_US ? HANDSHAKE_TIMEOUT
									     : HANDSHAKE_ABANDONED;
	if (facts->waiting == WAITING_STILL || !retry_is_overdue(facts))
		return HANDSHAKE_PENDING;
	return facts->syn_retries > 0 ? HANDSHAKE_TIMEOUT : HANDSHAKE_ABANDONED;
}

const char *handshake_name(enum handshake handshake)
{
	static const char *const names[] = {
		[HANDSHAKE_CONNECTED] = "connected",     [HANDSHAKE_REFUSED] = "refused",
		[HANDSHAKE_UNREACHABLE] = "unreachable", [HANDSHAKE_TIMEOUT] = "timeout",
		[HANDSHAKE_ABANDONED] = "abandoned",     [HANDSHAKE_LOCAL_ERROR] = "local_error",
		[HANDSHAKE_PENDING] = "pending",         [HANDSHAKE_UNSEEN] = "unseen",
	};

	return names[handshake];
}
