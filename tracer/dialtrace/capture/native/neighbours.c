#include "neighbours.h"

#include <stdlib.h>

#define CLAIMANTS 4
#define CONTESTS 4
#define AT_ONCE_US (100 * MILLISECOND_US)  /* copies of one claim, or the answers to one request */
#define RETURN_WITHIN_US (75 * SECOND_US)  /* keepalived's usual refresh is every 60 s */
#define SHORTEST_AFTERMATH_US (5 * SECOND_US)
#define LONGEST_AFTERMATH_US (60 * SECOND_US) /* neighbour caches go stale by then, and would ask again */

struct claimant {
	mac_bits mac;
	int64_t since_us, last_us;
	uint64_t interfaces; /* a bit for each, hashed */
	bool solicited;      /* its latest claim */
	bool foreign;        /* not only seen leaving this host */
};

struct contest {
	mac_bits macs[2];
	int64_t start_us, end_us;
	int64_t aftermath_us; /* how long after its last sign it is taken to go on */
	int64_t longest_lull_us;
	bool proven; /* one return alone may be a failover and its failback */
};

struct neighbour {
	struct ip ip;
	struct claimant claimants[CLAIMANTS], *holder;
	struct contest contests[CONTESTS]; /* the latest first */
};

static size_t set_of(const struct ip *ip) { return mix(ip->halves[0], ip->halves[1]) % NEIGHBOUR_SETS; }

static struct neighbour *find(const struct neighbours *neighbours, const struct ip *ip)
{
	struct neighbour *const *set = neighbours->sets[set_of(ip)];

	for (int way = 0; way < NEIGHBOURS_PER_SET; way++)
		if (set[way] && same_ip(&set[way]->ip, ip))
			return set[way];
	return NULL;
}

static int64_t worth_keeping(const struct neighbour *neighbour)
{
	if (!neighbour)
		return -1;
	return neighbour->holder->last_us + (neighbour->contests[0].macs[0] ? INT64_MAX / 2 : 0);
}

static struct neighbour *add(struct neighbours *neighbours, const struct ip *ip)
{
	struct neighbour **set = neighbours->sets[set_of(ip)], **slot = set;

	for (int way = 1; way < NEIGHBOURS_PER_SET; way++)
		if (worth_keeping(set[way]) < worth_keeping(*slot))
			slot = &set[way];
	if (*slot) {
		neighbours->forgotten += (*slot)->contests[0].proven;
	} else if (!(*slot = malloc(sizeof(**slot)))) {
		neighbours->out_of_memory = true;
		return NULL;
	}
	**slot = (struct neighbour){.ip = *ip, .holder = (*slot)->claimants};
	return *slot;
}

static struct claimant *claimant_for(struct neighbour *neighbour, mac_bits mac)
{
	struct claimant *stalest = NULL;

	for (struct claimant *claimant = neighbour->claimants; claimant < neighbour->claimants + CLAIMANTS;
	     claimant++) {
		if (claimant->mac == mac)
			return claimant;
		if (claimant != neighbour->holder && (!stalest || claimant->last_us < stalest->last_us))
			stalest = claimant;
	}
	*stalest = (struct claimant){0};
	return stalest;
}

static void note_contest(struct neighbour *neighbour, const struct packet *packet, bool both_answered)
{
	struct contest *contest = neighbour->contests;
	int64_t lull_us = packet->time_us - contest->end_us;
	bool is_new = !contest->macs[0] || lull_us > RETURN_WITHIN_US;

	if (is_new) {
		memmove(contest + 1, contest, (CONTESTS - 1) * sizeof(*contest));
		*contest = (struct contest){
			.start_us = both_answered ? neighbour->holder->last_us : neighbour->holder->since_us,
			.aftermath_us = both_answered ? LONGEST_AFTERMATH_US : SHORTEST_AFTERMATH_US,
		};
	} else if (lull_us > AT_ONCE_US) {
		contest->longest_lull_us = MAX(contest->longest_lull_us, lull_us);
		contest->aftermath_us = MIN(SHORTEST_AFTERMATH_US + 2 * contest->longest_lull_us, LONGEST_AFTERMATH_US);
	}
	contest->proven |= both_answered || !is_new;
	contest->macs[0] = packet->claimed_mac;
	contest->macs[1] = neighbour->holder->mac;
	contest->end_us = MAX(contest->end_us, packet->time_us);
}

void neighbours_claim(struct neighbours *neighbours, const struct packet *packet)
{
	struct neighbour *neighbour = find(neighbours, &packet->source);

	if (!neighbour && !(neighbour = add(neighbours, &packet->source)))
		return;

	struct claimant *holder = neighbour->holder, *claimant = claimant_for(neighbour, packet->claimed_mac);
	int64_t time_us = packet->time_us, away_us = time_us - claimant->last_us;
	bool known = claimant->mac;

	claimant->interfaces |= UINT64_C(1) << packet->point.interface % 61;
	claimant->foreign |= packet->point.heading != HEADING_OUT;
	if (claimant != holder && !(known && away_us < AT_ONCE_US)) {
		bool returned = known && away_us <= RETURN_WITHIN_US && time_us >= holder->last_us;
		bool both_answered = packet->solicited && holder->solicited &&
				     llabs(time_us - holder->last_us) < AT_ONCE_US;

		if (returned || both_answered) {
			note_contest(neighbour, packet, both_answered);
			neighbours->any_contest = true;
		}
		claimant->since_us = time_us;
		neighbour->holder = claimant;
	}
	claimant->mac = packet->claimed_mac;
	claimant->last_us = MAX(claimant->last_us, time_us);
	claimant->solicited = packet->solicited;
}

/* A host that answers on each of its interfaces with that one's address is no contest. */
static bool share_a_link(const struct neighbour *neighbour, const struct contest *contest)
{
	uint64_t shared = ~UINT64_C(0);
	int own = 0;

	for (int index = 0; index < CLAIMANTS; index++) {
		const struct claimant *claimant = &neighbour->claimants[index];

		if (claimant->mac == contest->macs[0] || claimant->mac == contest->macs[1]) {
			shared &= claimant->interfaces;
			own += !claimant->foreign;
		}
	}
	return shared && own < 2;
}

mac_bits neighbours_rival(const struct neighbours *neighbours, const struct ip *ip, mac_bits known, int64_t from_us,
			  int64_t to_us)
{
	const struct neighbour *neighbour = neighbours->any_contest ? find(neighbours, ip) : NULL;

	for (int index = 0; neighbour && index < CONTESTS; index++) {
		const struct contest *contest = &neighbour->contests[index];

		if (contest->proven && to_us >= contest->start_us &&
		    from_us <= contest->end_us + contest->aftermath_us && share_a_link(neighbour, contest)) {
			/* The same answer whichever of the two spoke last. */
			mac_bits low = MIN(contest->macs[0], contest->macs[1]);
			mac_bits high = MAX(contest->macs[0], contest->macs[1]);

			return high == known ? low : high;
		}
	}
	return 0;
}

void neighbours_release(struct neighbours *neighbours)
{
	for (size_t set = 0; set < NEIGHBOUR_SETS; set++)
		for (int way = 0; way < NEIGHBOURS_PER_SET; way++)
			free(neighbours->sets[set][way]);
}
