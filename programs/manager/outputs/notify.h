/* Tells a service manager, such as systemd, how we are. With no NOTIFY_SOCKET these do nothing. */
#pragma once

void notify_ready(void);
void notify_reloading(void);
void notify_stopping(void);
