/* Hands the addresses that VRRP advertised to Python, as a tuple of strings. */
#pragma once

#include "rows_python.h"

#include "address.h"
#include "vrrp.h"

static inline PyObject *vrrp_addresses(const struct vrrp *vrrp)
{
	PyObject *addresses = PyTuple_New(vrrp->count);
	char text[ADDRESS_TEXT_MAX];

	for (size_t index = 0; addresses && index < vrrp->count; index++) {
		struct address address = known_address(vrrp->addresses[index]);
		PyObject *item = PyUnicode_FromStringAndSize(text, address_text(&address, text));

		if (!item || PyTuple_SetItem(addresses, index, item) < 0)
			Py_CLEAR(addresses);
	}
	return addresses;
}
