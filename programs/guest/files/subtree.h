/* Work on an entry and all that is below it. These block, follow no symlink, and return 0 or an errno. */
#pragma once

/* Of any depth. It goes on after a failure, as `rm -r` does. */
int subtree_delete(int dir, const char *name);
/* To a name that is free, with modes, times and hard links, and the holes that the file system shows. After
 * a failure, a part of the copy may be there. */
int subtree_copy(int from, const char *name, int to, const char *new_name);
