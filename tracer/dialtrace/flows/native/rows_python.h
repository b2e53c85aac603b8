/* Hands built rows to Python, for flows/batches.py to wrap. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "row.h"

/* Returns (count, {column: (nulls, validity, values, text)}) without the all-null columns, and empties the builder. */
static inline PyObject *rows_take(struct rows *rows)
{
	PyObject *columns = PyDict_New();
	Py_ssize_t count = rows_count(rows);
	struct column_view view;

	for (size_t index = 0; columns && rows_column(rows, index, &view); index++) {
		if (!view.known)
			continue;
		PyObject *buffers = Py_BuildValue("ny#y#y#", count - (Py_ssize_t)view.known,
						  view.validity.data, (Py_ssize_t)view.validity.size,
						  view.values.data, (Py_ssize_t)view.values.size,
						  view.text.data, (Py_ssize_t)view.text.size);
		if (!buffers || PyDict_SetItemString(columns, view.name, buffers) < 0)
			Py_CLEAR(columns);
		Py_XDECREF(buffers);
	}
	if (!columns)
		return NULL;
	rows_clear(rows);
	return Py_BuildValue("nN", count, columns);
}
