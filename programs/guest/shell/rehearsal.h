/* Work that a waiting bash does ahead, and that leaves nothing that a script could see. */
#pragma once

void rehearse(void);
