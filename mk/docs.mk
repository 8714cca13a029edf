# What is generated from the tables of options and commands. The generator is C, so that
# installing needs no Python.

GENDOCS := $(BUILD)/gendocs
GENERATED := $(addprefix $(BUILD)/share/,pgbq.1 pgbq.yaml.5 pgbq.bash _pgbq)

# So that `sudo make install` leaves no file of root's in the build folder.
all: $(GENERATED)

$(GENDOCS): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tools/gendocs/*.c)) $(BUILD)/libpgbq.a
	$(LINK) -o $@ $^ $(PGBQ_LIBS)
	@mkdir -p $(BUILD)/share

$(BUILD)/share/settings.md: tools/gendocs/settings.md.in $(GENDOCS)
	$(GENDOCS) markdown <$< >$@

$(BUILD)/share/pgbq.yaml.5: tools/gendocs/settings.md.in $(GENDOCS)
	$(GENDOCS) man pgbq.yaml 5 'settings of pgbq' $(RELEASE_DATE) <$< >$@

$(BUILD)/share/pgbq.1: tools/gendocs/pgbq.md.in $(GENDOCS)
	$(GENDOCS) man pgbq 1 'keep BigQuery equal to a PostgreSQL database' $(RELEASE_DATE) <$< >$@

$(BUILD)/share/pgbq.bash: $(GENDOCS)
	$(GENDOCS) bash >$@

$(BUILD)/share/_pgbq: $(GENDOCS)
	$(GENDOCS) zsh >$@

docs: $(BUILD)/share/settings.md
	cp $< docs/settings.md

lint-docs: $(BUILD)/share/settings.md
	@diff -u docs/settings.md $< || { echo 'docs/settings.md is out of date: run "make docs"'; false; }

.PHONY: docs lint-docs
