import pytest

from packaging_support import run

from harness.host import REPO


@pytest.mark.parametrize("path, include, complaint", [
    ("lib/plan/a.c", '"config/settings.h"', None),
    ("lib/config/a.h", '"plan/plan.h"', "config cannot include"),
    ("lib/base/a.c", "<daemon/main.h>", "base cannot include"),
    ("lib/base/a.c", '"../net/grpc.h"', 'without ".."'),
    ("lib/misc/a.c", "<stdio.h>", "no place in the order"),
])
def test_a_folder_includes_only_from_those_before_it(tmp_path, path, include, complaint):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(f"#include {include}\n")
    output = run(REPO / "tools/check-includes", tmp_path, expect=1 if complaint else 0)
    assert complaint in output if complaint else output == ""
