/* The classifier, for a source written in Python. */
#include <Python.h>

#include "handshake.h"

static PyObject *finished(PyObject *Py_UNUSED(module), PyObject *arguments)
{
	int answer;
	long long waited_us;

	if (!PyArg_ParseTuple(arguments, "iL", &answer, &waited_us))
		return NULL;

	struct connect_facts facts = {
		.start_seen = true, .answer = answer, .waiting = WAITING_STOPPED, .now_us = waited_us};

	return PyUnicode_FromString(handshake_name(handshake_of(&facts)));
}

static PyMethodDef methods[] = {{"finished", finished, METH_VARARGS, NULL}, {0}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_handshake", .m_methods = methods};

PyMODINIT_FUNC PyInit__handshake(void)
{
	return PyModuleDef_Init(&definition);
}
