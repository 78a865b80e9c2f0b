/* Attributes that users cache on communicators, datatypes and windows. Both functions run users'
 * callbacks, and so give up the lock. */
#pragma once

#include "object/object.h"

/* If a callback fails, `to` is left with no attributes. */
int kn_attr_copy_all(struct kn_object *from, struct kn_object *to);

/* The newest goes first. If a callback fails, its attribute and the older ones stay. */
int kn_attr_delete_all(struct kn_object *object);
