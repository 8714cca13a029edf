/* file.h: reading a small file. Blocking. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Appends all of it. Fails with ERR_CONFIG, and a message that does not name the file. */
int file_read(const char *path, int64_t largest, struct buf *out, struct err *err);
