/* The tracker's Python face. _tracker.pyi describes it. */
#include "rows_python.h"

#include "tracker.h"
#include "vrrp_python.h"

#define SLICE_BYTES (128 << 10) /* even of bare SYNs, only a few thousand rows */

typedef struct {
	PyObject_HEAD
	struct tracker *tracker;
	PyObject *watched, *shown; /* a frozenset of ids and a list of their frames, or both NULL */
	bool busy;                 /* a thread is in the tracker, without the GIL */
} Tracker;

/* These two run with the GIL held. A failure stays set, and `feed` raises it. */
static bool wants(void *watcher, int64_t id)
{
	PyObject *key = PyErr_Occurred() ? NULL : PyLong_FromLongLong(id);
	bool found = key && PySet_Contains(((Tracker *)watcher)->watched, key) > 0;

	Py_XDECREF(key);
	return found;
}

static void show(void *watcher, int64_t id, const struct frame *frame, bool from_client)
{
	if (PyErr_Occurred())
		return;

	PyObject *fields = Py_BuildValue("LLLiy#IO", (long long)id, (long long)frame->number, (long long)frame->time_us,
					 frame->link_type, frame->bytes.data, (Py_ssize_t)frame->bytes.captured,
					 frame->bytes.length, from_client ? Py_True : Py_False);

	if (fields)
		PyList_Append(((Tracker *)watcher)->shown, fields);
	Py_XDECREF(fields);
}

static bool set_ports(struct tracker *tracker, PyObject *ports)
{
	PyObject *iterator = PyObject_GetIter(ports);

	memset(tracker->ports, 0, sizeof(tracker->ports));
	for (PyObject *item; iterator && !PyErr_Occurred() && (item = PyIter_Next(iterator));) {
		long port = PyLong_AsLong(item);

		Py_DECREF(item);
		if (port >= 0 && port <= UINT16_MAX)
			tracker->ports[port / 64] |= UINT64_C(1) << port % 64;
	}
	Py_XDECREF(iterator);
	return !PyErr_Occurred();
}

static bool set_until(struct tracker *tracker, PyObject *until)
{
	tracker->until_us = PyLong_AsLongLong(until);
	return !PyErr_Occurred();
}

static bool set_watched(Tracker *self, PyObject *ids)
{
	self->tracker->wants = wants;
	self->tracker->show = show;
	self->tracker->watcher = self;
	return (self->watched = PyFrozenSet_New(ids)) && (self->shown = PyList_New(0));
}

static PyObject *Tracker_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	static char *names[] = {"seed", "ports", "watch", "until_us", "max_waiting", "max_open", "max_closed", NULL};
	unsigned long long seed;
	PyObject *ports = Py_None, *watch = Py_None, *until = Py_None;
	struct limits limits = DEFAULT_LIMITS;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "K|$OOOnnn", names, &seed, &ports, &watch, &until,
					 &limits.connections[PHASE_WAITING], &limits.connections[PHASE_OPEN],
					 &limits.connections[PHASE_CLOSED]))
		return NULL;

	Tracker *self = (Tracker *)type->tp_alloc(type, 0);

	if (!self)
		return NULL;
	if (!(self->tracker = tracker_new(seed, limits, watch == Py_None)))
		PyErr_NoMemory();
	else if ((ports == Py_None || set_ports(self->tracker, ports)) &&
		 (until == Py_None || set_until(self->tracker, until)) &&
		 (watch == Py_None || set_watched(self, watch)))
		return (PyObject *)self;
	Py_DECREF(self);
	return NULL;
}

static void Tracker_dealloc(Tracker *self)
{
	if (self->tracker)
		tracker_free(self->tracker);
	Py_XDECREF(self->watched);
	Py_XDECREF(self->shown);
	Py_TYPE(self)->tp_free(self);
}

static bool is_free(Tracker *self)
{
	if (self->busy)
		PyErr_SetString(PyExc_RuntimeError, "a tracker serves one thread at a time");
	return !self->busy;
}

static PyThreadState *enter(Tracker *self)
{
	self->busy = true;
	return self->watched ? NULL : PyEval_SaveThread();
}

static bool leave(Tracker *self, PyThreadState *thread)
{
	if (thread)
		PyEval_RestoreThread(thread);
	self->busy = false;
	if (!PyErr_Occurred() && tracker_is_out_of_memory(self->tracker))
		PyErr_NoMemory();
	return !PyErr_Occurred();
}

static PyObject *Tracker_feed(Tracker *self, PyObject *args)
{
	struct tracker *tracker = self->tracker;
	Py_buffer buffer;
	Py_ssize_t used = 0, enough_rows = PY_SSIZE_T_MAX;

	if (!is_free(self) || !PyArg_ParseTuple(args, "y*|n", &buffer, &enough_rows))
		return NULL;

	PyThreadState *thread = enter(self);

	do {
		Py_ssize_t size = MIN(buffer.len - used, SLICE_BYTES);

		tracker_feed(tracker, (const uint8_t *)buffer.buf + used, size);
		used += size;
	} while (used < buffer.len && (!tracker->final || tracker_final_count(tracker) < (size_t)enough_rows));

	bool fed = leave(self, thread);

	PyBuffer_Release(&buffer);
	return fed ? PyLong_FromSsize_t(tracker->container.damage ? 0 : used) : NULL;
}

static PyObject *Tracker_end_file(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	struct container *container = &self->tracker->container;

	if (!is_free(self))
		return NULL;
	tracker_settle(self->tracker, true);
	if (!leave(self, NULL))
		return NULL;

	PyObject *ending = Py_BuildValue("KzN", (unsigned long long)container->offset, container->damage,
					 PyBool_FromLong(container->partial_size > 0));

	container_next_file(container);
	return ending;
}

static PyObject *Tracker_finish(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	if (!is_free(self))
		return NULL;

	PyThreadState *thread = enter(self);

	tracker_finish(self->tracker);
	return leave(self, thread) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *Tracker_flush(Tracker *self, PyObject *args)
{
	long long frame;
	Py_ssize_t limit;

	if (!PyArg_ParseTuple(args, "Ln", &frame, &limit) || !is_free(self))
		return NULL;

	PyThreadState *thread = enter(self);
	bool more = tracker_flush(self->tracker, frame, limit);

	return leave(self, thread) ? PyBool_FromLong(more) : NULL;
}

static PyObject *Tracker_take_final(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	if (!is_free(self))
		return NULL;
	return self->tracker->final ? rows_take(self->tracker->final) : Py_BuildValue("i{}", 0);
}

static PyObject *Tracker_take_lookups(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	if (!is_free(self))
		return NULL;
	return self->tracker->lookups ? rows_take(lookups_rows(self->tracker->lookups)) : Py_BuildValue("i{}", 0);
}

static PyObject *Tracker_vrrp_addresses(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	return is_free(self) ? vrrp_addresses(&self->tracker->vrrp) : NULL;
}

static PyObject *Tracker_jumps(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	static const char *const kinds[] = {"misdated", "step", "unexplained"};
	const struct clock *clock = &self->tracker->clock;
	size_t count = MIN(clock->jump_count, JUMPS_KEPT);
	PyObject *jumps = is_free(self) ? PyTuple_New(count) : NULL;

	for (size_t index = 0; jumps && index < count; index++) {
		const struct jump *jump = &clock->jumps[index];
		PyObject *item = Py_BuildValue("LLLs", (long long)jump->frame, (long long)jump->time_us,
					       (long long)jump->by_us, kinds[jump->kind]);

		if (!item || PyTuple_SetItem(jumps, index, item) < 0)
			Py_CLEAR(jumps);
	}
	return jumps;
}

static PyObject *Tracker_settle(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	if (!is_free(self))
		return NULL;
	tracker_settle(self->tracker, false);
	return leave(self, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *Tracker_snapshot(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	if (!is_free(self))
		return NULL;

	struct rows *rows = rows_new();

	if (!rows)
		return PyErr_NoMemory();

	PyThreadState *thread = enter(self);

	tracker_snapshot(self->tracker, rows);

	PyObject *taken = leave(self, thread) ? rows_take(rows) : NULL;

	rows_free(rows);
	return taken;
}

static PyObject *Tracker_take_watched(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	PyObject *shown = self->shown, *empty = PyList_New(0);

	if (!shown || !empty)
		return empty;
	self->shown = empty;
	return shown;
}

static PyObject *Tracker_final_count(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	if (!is_free(self))
		return NULL;
	return PyLong_FromSize_t(tracker_final_count(self->tracker));
}

static PyObject *Tracker_totals(Tracker *self, PyObject *Py_UNUSED(ignored))
{
	const struct tracker *tracker = self->tracker;

	if (!is_free(self))
		return NULL;

	const struct {
		const char *name;
		long long value;
	} totals[] = {
		{"frames", tracker->container.frames},
		{"start_us", tracker->start_us},
		{"clock_us", tracker->clock_us},
		{"offset_us", tracker->clock.offset_us},
		{"until_us", tracker->until_us},
		{"dropped", container_drops(&tracker->container) & INT64_MAX},
		{"evicted_waiting", tracker->evicted[PHASE_WAITING]},
		{"evicted_open", tracker->evicted[PHASE_OPEN]},
		{"evicted_lookups", tracker->lookups ? lookups_evicted(tracker->lookups) : 0},
		{"forgotten_contests", tracker->neighbours.forgotten},
		{"cut_short", tracker->outcomes[SKIP_CUT_SHORT]},
		{"malformed", tracker->outcomes[SKIP_MALFORMED]},
		{"too_deep", tracker->outcomes[SKIP_TOO_DEEP]},
		{"encrypted", tracker->outcomes[SKIP_ENCRYPTED]},
		{"unknown_link", tracker->outcomes[SKIP_LINK_TYPE]},
		{"unknown_link_type", tracker->unknown_link_type},
		{"lone_fragments", tracker->fragments.abandoned},
		{"stragglers", tracker->stragglers},
	};
	PyObject *named = PyDict_New();

	for (size_t index = 0; named && index < COUNT_OF(totals); index++) {
		PyObject *value = PyLong_FromLongLong(totals[index].value);

		if (!value || PyDict_SetItemString(named, totals[index].name, value) < 0)
			Py_CLEAR(named);
		Py_XDECREF(value);
	}
	return named;
}

static PyMethodDef methods[] = {
	{"feed", (PyCFunction)Tracker_feed, METH_VARARGS, NULL},
	{"end_file", (PyCFunction)Tracker_end_file, METH_NOARGS, NULL},
	{"settle", (PyCFunction)Tracker_settle, METH_NOARGS, NULL},
	{"jumps", (PyCFunction)Tracker_jumps, METH_NOARGS, NULL},
	{"finish", (PyCFunction)Tracker_finish, METH_NOARGS, NULL},
	{"flush", (PyCFunction)Tracker_flush, METH_VARARGS, NULL},
	{"final_count", (PyCFunction)Tracker_final_count, METH_NOARGS, NULL},
	{"take_final", (PyCFunction)Tracker_take_final, METH_NOARGS, NULL},
	{"take_lookups", (PyCFunction)Tracker_take_lookups, METH_NOARGS, NULL},
	{"vrrp_addresses", (PyCFunction)Tracker_vrrp_addresses, METH_NOARGS, NULL},
	{"snapshot", (PyCFunction)Tracker_snapshot, METH_NOARGS, NULL},
	{"take_watched", (PyCFunction)Tracker_take_watched, METH_NOARGS, NULL},
	{"totals", (PyCFunction)Tracker_totals, METH_NOARGS, NULL},
	{0},
};

static PyTypeObject TrackerType = {
	PyVarObject_HEAD_INIT(NULL, 0)
	.tp_name = "dialtrace.capture._tracker.Tracker",
	.tp_basicsize = sizeof(Tracker),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_new = Tracker_new,
	.tp_dealloc = (destructor)Tracker_dealloc,
	.tp_methods = methods,
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "dialtrace.capture._tracker", .m_size = -1};

PyMODINIT_FUNC PyInit__tracker(void)
{
	PyObject *module = PyModule_Create(&definition);

	if (module && PyModule_AddType(module, &TrackerType) < 0)
		Py_CLEAR(module);
	return module;
}
