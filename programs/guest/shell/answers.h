/* What bash asks again and again as it starts, and what cannot change. Under gVisor each question is dear, so
 * these functions of libc are replaced by ones that answer from memory. */
#pragma once

void answers_prepare(void);
