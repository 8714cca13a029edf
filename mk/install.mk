# make install [PREFIX=/usr/local] [DESTDIR=...]

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
SYSCONFDIR ?= /etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(DATADIR)/zsh/site-functions

# $(call install_localized,SOURCE,TARGET[,SED_SCRIPT]) rewrites the packaged paths on the way.
install_localized = sed -e 's|/usr/bin/pgbq|$(BINDIR)/pgbq|; s|/etc/pgbq|$(SYSCONFDIR)/pgbq|g' \
	-e '$(3)' $(1) | install -D -m 644 /dev/stdin '$(DESTDIR)$(2)'
AS_TEMPLATE := /^ExecStart/s|pgbq.yaml|%i.yaml|; s|^Description=.*|& (%i)|

install: all
	install -D -m 755 $(BUILD)/pgbq '$(DESTDIR)$(BINDIR)/pgbq'
	install -D -m 644 $(BUILD)/share/pgbq.1 '$(DESTDIR)$(DATADIR)/man/man1/pgbq.1'
	install -D -m 644 $(BUILD)/share/pgbq.yaml.5 '$(DESTDIR)$(DATADIR)/man/man5/pgbq.yaml.5'
	install -D -m 644 $(BUILD)/share/pgbq.bash \
		'$(DESTDIR)$(DATADIR)/bash-completion/completions/pgbq'
	install -D -m 644 $(BUILD)/share/_pgbq '$(DESTDIR)$(ZSHDIR)/_pgbq'
	install -D -m 644 -t '$(DESTDIR)$(DATADIR)/pgbq' packaging/monitoring/alerts.yaml \
		packaging/monitoring/dashboard.json
	$(call install_localized,packaging/systemd/pgbq.service,$(UNITDIR)/pgbq.service)
	$(call install_localized,packaging/systemd/pgbq.service,$(UNITDIR)/pgbq@.service,$(AS_TEMPLATE))
	$(call install_localized,packaging/systemd/pgbq.sysusers,$(PREFIX)/lib/sysusers.d/pgbq.conf)
	$(call install_localized,packaging/systemd/pgbq.tmpfiles,$(PREFIX)/lib/tmpfiles.d/pgbq.conf)
	test -e '$(DESTDIR)$(SYSCONFDIR)/pgbq/pgbq.yaml' || \
		$(call install_localized,packaging/pgbq.yaml,$(SYSCONFDIR)/pgbq/pgbq.yaml)

.PHONY: install
