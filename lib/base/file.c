#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/units.h"

int file_read(const char *path, int64_t largest, struct buf *out, struct err *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = -1;
    while (fd >= 0 && (int64_t)out->len <= largest &&
           (got = read(fd, buf_reserve(out, 8 * KIB), 8 * KIB)) > 0)
        out->len += (size_t)got;
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (got < 0)
        return err_set(err, ERR_CONFIG, "%s", strerror(cause));
    if (got > 0)
        return err_set(err, ERR_CONFIG, "it is larger than %s", units_bytes(largest).text);
    return 0;
}
