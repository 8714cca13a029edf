# make deb: builds $(BUILD)/deb/pgbq_VERSION_ARCH.deb from a copy of the tree, and runs lintian.

DEB_TREE := $(BUILD)/deb/pgbq-$(VERSION)

deb: deps-deb
	rm -rf $(BUILD)/deb
	mkdir -p $(DEB_TREE)
	cp -R Makefile mk lib daemon proto tools packaging docs README.md $(DEB_TREE)
	cp -R packaging/debian $(DEB_TREE)/debian
	sed "s/@VERSION@/$(VERSION)/; s/@DATE@/$$(date -uRd $(RELEASE_DATE))/" \
		packaging/debian/changelog.in >$(DEB_TREE)/debian/changelog
	cd $(DEB_TREE) && env -u MAKEFLAGS -u BUILD dpkg-buildpackage --build=binary --no-sign
	lintian --fail-on error,warning $(BUILD)/deb/pgbq_$(VERSION)_*.changes
	@ls $(BUILD)/deb/pgbq_$(VERSION)_*.deb

.PHONY: deb
