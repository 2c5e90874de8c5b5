import os
import stat

import pytest

from rtclf.atomic import check_not_input, check_overwrite, replacing, replacing_directory


def is_table(path):
    return path.read_bytes().startswith(b"time_s")


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "take.csv"
    path.write_bytes(b"RIFF")
    return path


def test_replacing_keeps_old_content_after_failure(recording):
    with pytest.raises(RuntimeError), replacing(recording) as temporary:
        temporary.write_bytes(b"new")
        raise RuntimeError
    assert recording.read_bytes() == b"RIFF"
    assert list(recording.parent.iterdir()) == [recording]


def test_replacing_follows_links_and_keeps_permissions(recording):
    link = recording.with_name("link.csv")
    link.symlink_to(recording)
    recording.chmod(0o600)
    with replacing(link) as temporary:
        temporary.write_bytes(b"new")
    assert link.is_symlink() and recording.read_bytes() == b"new"
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600


def test_replacing_directory_appears_only_when_complete(tmp_path):
    target = tmp_path / "parent" / "out"
    with pytest.raises(RuntimeError), replacing_directory(target) as staging:
        (staging / "first").touch()
        raise RuntimeError
    assert not list(target.parent.iterdir())

    target.mkdir()
    with replacing_directory(target) as staging:
        (staging / "second").touch()
    assert list(target.parent.rglob("*")) == [target, target / "second"]
    with pytest.raises(FileExistsError, match="new or empty"), replacing_directory(target):
        pass


def test_check_overwrite_decides_by_content(recording):
    with pytest.raises(ValueError, match="is not a table"):
        check_overwrite(recording, "a table", is_table)
    for content in (b"", b"time_s,speech\n"):
        recording.write_bytes(content)
        check_overwrite(recording, "a table", is_table)
    check_overwrite(recording.with_name("new"), "a table", is_table)
    check_overwrite(os.devnull, "a table", is_table)


def test_check_overwrite_without_predicate_requires_force(recording):
    with pytest.raises(ValueError, match="--force"):
        check_overwrite(recording, "audio", None)
    check_overwrite(recording, "audio", None, force=True)


def test_inputs_are_protected_under_any_name(recording):
    link = recording.with_name("link")
    link.hardlink_to(recording)
    with recording.open() as file:
        for source in (recording, file.fileno()):
            with pytest.raises(ValueError, match="may not overwrite its input"):
                check_overwrite(link, "audio", None, inputs=["missing", source], force=True)
        with pytest.raises(ValueError, match="may not overwrite its input"):
            check_not_input(file.fileno(), [link])


def test_check_overwrite_rejects_unwritable_paths(tmp_path):
    with pytest.raises(IsADirectoryError):
        check_overwrite(tmp_path, "a table", is_table)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        check_overwrite(tmp_path / "missing" / "out", "a table", is_table)
