import pytest

from qrelab.db.copying import delete_orphaned_directories


@pytest.mark.parametrize("is_outer_present", [True, False])
def test_a_killed_backup_leaves_no_symlink_to_its_nested_directory(settings, tmp_path, is_outer_present):
    settings.HOME = tmp_path / "home"
    settings.HOME.mkdir()
    inner_directory = tmp_path / ".copying-outer" / ".copying-inner"
    if is_outer_present:
        inner_directory.mkdir(parents=True)
    for directory in (inner_directory.parent, inner_directory):
        (settings.HOME / f"{directory.name}.link").symlink_to(directory)
    delete_orphaned_directories()
    assert list(tmp_path.rglob(".copying-*")) == []
