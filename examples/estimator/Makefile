# Builds with only the installed kit. Set PKG_CONFIG_PATH if warmcell is under an unusual prefix.
CFLAGS ?= -O2 -Wall -Wextra

two-window.so: two_window.c
	pkg-config --print-errors --exists warmcell-plugin
	$(CC) $(CFLAGS) $$(pkg-config --cflags warmcell-plugin) -shared $< -o $@ \
		$(LDFLAGS) $$(pkg-config --libs warmcell-plugin) -lm
	chmod go-w $@

clean:
	rm -f two-window.so

.PHONY: clean
