/* The Python face of the tracker. _tracker.pyi describes it. */
#include "rows_python.h"

#include <errno.h>
#include <sys/syscall.h>

#include "netlink_events.h"
#include "reader.h"
#include "vrrp_python.h"

#define MAX_SURVEY_BYTES (48 << 20) /* more sockets than the tracker will hold */

typedef struct {
	PyObject_HEAD
	struct reader reader;
	struct rows *taken; /* swapped with the tracker's, so that copying them out holds up no drain */
	struct event_log listeners, sockets, translations; /* of the survey under way */
	bool survey_is_partial;
} Tracker;

/* The GIL is never awaited with the lock held, or a busy Python thread would stop the reader. */
#define LOCKED(self, ...) \
	do { \
		Py_BEGIN_ALLOW_THREADS \
		pthread_mutex_lock(&(self)->reader.lock); \
		__VA_ARGS__; \
		pthread_mutex_unlock(&(self)->reader.lock); \
		Py_END_ALLOW_THREADS \
	} while (0)

static PyObject *Tracker_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	static char *names[] = {"ports", "max_flows", "recording", NULL};
	const char *ports;
	Py_ssize_t ports_size, max_flows;
	int recording = 0;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "y#n|p", names, &ports, &ports_size, &max_flows,
					 &recording))
		return NULL;
	if (ports_size != 65536 / 8 || max_flows < 1)
		return PyErr_Format(PyExc_ValueError, "need a bit for each port, and room for a flow");

	Tracker *self = (Tracker *)type->tp_alloc(type, 0);
	if (!self)
		return NULL;
	reader_init(&self->reader, tracker_new((const uint8_t *)ports, max_flows), recording);
	self->taken = rows_new();
	if (!self->reader.tracker || !self->taken) {
		Py_DECREF(self);
		return PyErr_NoMemory();
	}
	return (PyObject *)self;
}

static void forget_survey(Tracker *self)
{
	event_log_free(&self->listeners);
	event_log_free(&self->sockets);
	event_log_free(&self->translations);
	self->survey_is_partial = false;
}

static void Tracker_dealloc(Tracker *self)
{
	reader_destroy(&self->reader);
	if (self->taken)
		rows_free(self->taken);
	forget_survey(self);
	Py_TYPE(self)->tp_free(self);
}

static PyObject *Tracker_connect(Tracker *self, PyObject *args)
{
	int map_fd, cpu_count;
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "ini", &map_fd, &size, &cpu_count))
		return NULL;

	struct buffers *buffers = cpu_count ? buffers_of_perf_array(map_fd, size, cpu_count) :
					      buffers_of_ring(map_fd, size);
	if (!buffers)
		return PyErr_SetFromErrno(PyExc_OSError);
	LOCKED(self, buffers_free(self->reader.buffers); self->reader.buffers = buffers;
	       reader_read_clock(&self->reader));
	Py_RETURN_NONE;
}

static PyObject *Tracker_start(Tracker *self, PyObject *Py_UNUSED(args))
{
	if ((errno = reader_start(&self->reader)))
		return PyErr_SetFromErrno(PyExc_OSError);
	Py_RETURN_NONE;
}

static PyObject *Tracker_finish(Tracker *self, PyObject *Py_UNUSED(args))
{
	Py_BEGIN_ALLOW_THREADS
	reader_stop(&self->reader);
	Py_END_ALLOW_THREADS
	LOCKED(self, tracker_finish(self->reader.tracker));
	Py_RETURN_NONE;
}

static PyObject *Tracker_feed(Tracker *self, PyObject *args)
{
	const char *events;
	Py_ssize_t size;
	bool is_whole;

	if (!PyArg_ParseTuple(args, "y#", &events, &size))
		return NULL;
	LOCKED(self, is_whole = reader_feed(&self->reader, events, size));
	if (!is_whole)
		return PyErr_Format(PyExc_ValueError, "an event is cut short or malformed");
	Py_RETURN_NONE;
}

static bool add_owner(struct found_event *found, PyObject *owners)
{
	PyObject *inode = PyLong_FromUnsignedLong(found->inode);
	PyObject *owner = inode ? PyDict_GetItemWithError(owners, inode) : NULL;
	const char *comm, *cgroups;
	Py_ssize_t comm_size, cgroups_size;

	Py_XDECREF(inode);
	if (!owner)
		return !PyErr_Occurred();
	if (!PyArg_ParseTuple(owner, "Iy#y#", &found->owner.pid, &comm, &comm_size, &cgroups, &cgroups_size))
		return false;
	memcpy(found->owner.comm, comm, Py_MIN((size_t)comm_size, sizeof found->owner.comm));
	pod_uid_in(cgroups, cgroups_size, found->pod_uid);
	return true;
}

static bool is_traced(const Tracker *self, const struct tcp_path *path)
{
	const struct tracker *tracker = self->reader.tracker;

	return port_is_traced(tracker, path->source_port) || port_is_traced(tracker, path->destination_port) ||
	       has_port(tracker->proxy_ports, path->source_port) || has_port(tracker->proxy_ports, path->destination_port);
}

static PyObject *Tracker_add_to_survey(Tracker *self, PyObject *args)
{
	const struct nlmsghdr *message;
	Py_ssize_t size;
	unsigned int netns;
	unsigned long long start_ns;
	PyObject *owners;

	if (!PyArg_ParseTuple(args, "y#IKO!", &message, &size, &netns, &start_ns, &PyDict_Type, &owners))
		return NULL;
	for (; NLMSG_OK(message, size); message = NLMSG_NEXT(message, size)) {
		union event event;
		struct event_log *log;

		memset(&event, 0, sizeof event.found);
		if (event_of_socket(&event, message)) {
			if (!is_traced(self, &event.socket.path))
				continue;
			if (!add_owner(&event.found, owners))
				return NULL;
			log = event.head.state == STATE_LISTEN ? &self->listeners : &self->sockets;
		} else if (event_of_conntrack_entry(&event, message) &&
			   (is_traced(self, &event.packet.path) || is_traced(self, &event.packet.other))) {
			log = &self->translations;
		} else {
			continue;
		}
		event.head.netns = netns;
		event.head.time_ns = start_ns;
		self->survey_is_partial |= log->size > MAX_SURVEY_BYTES;
		if (log->size <= MAX_SURVEY_BYTES && !event_log_add(log, &event, event.head.size))
			return PyErr_NoMemory();
	}
	Py_RETURN_NONE;
}

/* Listeners come first: they tell which end of a connection a socket is. */
static void feed_survey(Tracker *self, const char *closing, size_t closing_size)
{
	reader_feed(&self->reader, self->listeners.bytes, self->listeners.size);
	reader_drain(&self->reader);
	reader_feed(&self->reader, self->sockets.bytes, self->sockets.size);
	reader_feed(&self->reader, self->translations.bytes, self->translations.size);
	if (!self->survey_is_partial) /* or what it left out would be taken for gone */
		reader_feed(&self->reader, closing, closing_size);
}

static PyObject *Tracker_end_survey(Tracker *self, PyObject *args)
{
	const char *closing;
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "y#", &closing, &size))
		return NULL;
	LOCKED(self, feed_survey(self, closing, size));
	forget_survey(self);
	Py_RETURN_NONE;
}

#define WISH_SLOTS 4096 /* far more namespaces than a node has pods */

struct wish {
	uint32_t netns;
	bool urgent;
};

static void want(void *context, uint32_t netns, bool urgent)
{
	struct wish *wishes = context;

	for (uint32_t step = 0; step < WISH_SLOTS; step++) {
		struct wish *wish = &wishes[(netns + step) % WISH_SLOTS];

		if (!wish->netns || wish->netns == netns) {
			wish->netns = netns;
			wish->urgent |= urgent;
			return;
		}
	}
}

static PyObject *Tracker_wanted(Tracker *self, PyObject *Py_UNUSED(args))
{
	struct wish wishes[WISH_SLOTS] = {0};
	PyObject *wanted = PyDict_New();

	LOCKED(self, reader_drain(&self->reader); tracker_wants(self->reader.tracker, want, wishes));
	for (struct wish *wish = wishes; wanted && wish < wishes + WISH_SLOTS; wish++) {
		if (!wish->netns)
			continue;

		PyObject *netns = PyLong_FromUnsignedLong(wish->netns);
		if (!netns || PyDict_SetItem(wanted, netns, wish->urgent ? Py_True : Py_False) < 0)
			Py_CLEAR(wanted);
		Py_XDECREF(netns);
	}
	return wanted;
}

#define MOST_ROUTES_ASKED 64 /* at a time; the rest have their turn next */

static size_t list_unrouted(struct tracker *tracker, struct route_event *routes)
{
	struct flow *flow;
	size_t count = 0;

	TAILQ_FOREACH(flow, &tracker->loose, by_age) {
		if (!tracker->unasked_routes || count == MOST_ROUTES_ASKED)
			break;
		if (!flow->undialled || flow->route_asked)
			continue;

		size_t at = 0;
		routes[count] = (struct route_event){.head.netns = flow->ends[CLIENT].netns,
						     .address = flow->dialled.destination};
		while (routes[at].head.netns != routes[count].head.netns ||
		       !same_address(&routes[at].address, &routes[count].address))
			at++;
		count += at == count;
	}
	return count;
}

static PyObject *Tracker_unrouted(Tracker *self, PyObject *Py_UNUSED(args))
{
	struct route_event routes[MOST_ROUTES_ASKED];
	size_t count;

	LOCKED(self, reader_drain(&self->reader); count = list_unrouted(self->reader.tracker, routes));

	PyObject *list = PyList_New(count);
	for (size_t at = 0; list && at < count; at++) {
		PyObject *route = Py_BuildValue("Iy#", routes[at].head.netns, &routes[at].address,
						(Py_ssize_t)sizeof routes[at].address);
		if (route)
			PyList_SET_ITEM(list, at, route);
		else
			Py_CLEAR(list);
	}
	return list;
}

struct counts {
	long long clock_us;
	unsigned long long events, evicted, out_of_memory, lookups_left_out;
};

static struct counts take(Tracker *self, struct rows *open)
{
	struct tracker *tracker = self->reader.tracker;
	struct rows *final = tracker->rows;

	reader_drain(&self->reader);
	tracker->rows = self->taken;
	self->taken = final;
	if (open && !tracker_snapshot(tracker, open))
		tracker->out_of_memory++;
	return (struct counts){(tracker->now_ns + tracker->epoch_offset_ns) / 1000, tracker->events,
			       tracker->evicted + lookups_evicted(tracker->lookups),
			       tracker->out_of_memory + tracker->hellos.out_of_memory +
				       lookups_out_of_memory(tracker->lookups),
			       tracker->lookup_policy.left_out};
}

static PyObject *Tracker_take(Tracker *self, PyObject *args)
{
	int snapshot;
	struct counts counts;

	if (!PyArg_ParseTuple(args, "p", &snapshot))
		return NULL;

	struct rows *open = rows_new();
	if (!open)
		return PyErr_NoMemory();
	LOCKED(self, counts = take(self, snapshot ? open : NULL));

	PyObject *final_rows = rows_take(self->taken);
	PyObject *open_rows = final_rows ? rows_take(open) : NULL;
	rows_free(open);
	return Py_BuildValue("NN(LKKKK)", final_rows, open_rows, counts.clock_us, counts.events, counts.evicted,
			     counts.out_of_memory, counts.lookups_left_out);
}

static PyObject *Tracker_take_lookups(Tracker *self, PyObject *Py_UNUSED(args))
{
	pthread_mutex_lock(&self->reader.lock); /* with the GIL, which the reader never wants */
	PyObject *rows = rows_take(lookups_rows(self->reader.tracker->lookups));
	pthread_mutex_unlock(&self->reader.lock);
	return rows;
}

static PyObject *Tracker_vrrp_addresses(Tracker *self, PyObject *Py_UNUSED(args))
{
	struct vrrp heard;

	LOCKED(self, heard = self->reader.tracker->vrrp);
	return vrrp_addresses(&heard);
}

static PyObject *Tracker_news(Tracker *self, PyObject *Py_UNUSED(args))
{
	unsigned long long news;

	LOCKED(self, news = self->reader.tracker->events + rows_count(self->reader.tracker->rows) +
			    rows_count(lookups_rows(self->reader.tracker->lookups)));
	return PyLong_FromUnsignedLongLong(news);
}

static PyObject *Tracker_take_recording(Tracker *self, PyObject *Py_UNUSED(args))
{
	struct event_log recorded;

	LOCKED(self, recorded = self->reader.recorded; self->reader.recorded = (struct event_log){0});

	PyObject *bytes = PyBytes_FromStringAndSize(recorded.bytes, recorded.size);
	event_log_free(&recorded);
	return bytes;
}

#define METHOD(name, flags) {#name, (PyCFunction)Tracker_##name, flags, NULL}

static PyMethodDef methods[] = {
	METHOD(connect, METH_VARARGS),
	METHOD(start, METH_NOARGS),
	METHOD(finish, METH_NOARGS),
	METHOD(feed, METH_VARARGS),
	METHOD(add_to_survey, METH_VARARGS),
	METHOD(end_survey, METH_VARARGS),
	METHOD(wanted, METH_NOARGS),
	METHOD(take, METH_VARARGS),
	METHOD(take_lookups, METH_NOARGS),
	METHOD(unrouted, METH_NOARGS),
	METHOD(vrrp_addresses, METH_NOARGS),
	METHOD(news, METH_NOARGS),
	METHOD(take_recording, METH_NOARGS),
	{0},
};

static PyTypeObject TrackerType = {
	PyVarObject_HEAD_INIT(NULL, 0)
	.tp_name = "dialtrace.probes._tracker.ProbeTracker",
	.tp_basicsize = sizeof(Tracker),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_new = Tracker_new,
	.tp_dealloc = (destructor)Tracker_dealloc,
	.tp_methods = methods,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_tracker", .m_size = -1};

PyMODINIT_FUNC PyInit__tracker(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && (PyModule_AddType(module, &TrackerType) < 0 || PyModule_AddIntMacro(module, SYS_bpf) < 0))
		Py_CLEAR(module);
	return module;
}
