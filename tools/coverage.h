/* coverage.h: ahead of every file in a coverage build. _exit() would not write the counts. */
#pragma once

#include <unistd.h>

void __gcov_dump(void);
#define _exit(status) (__gcov_dump(), _exit(status))
