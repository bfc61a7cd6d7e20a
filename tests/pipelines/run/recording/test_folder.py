"""The folder of recordings: its quota, its disk, and what earlier runs left in it."""

import os
import shutil
import stat

import numpy as np
import pytest

from pipelines.run.recording.footage import DETECT, camera_table, film, play, recording, save
from worker import wait_for


def leave(site, camera, *sizes, year=2020):
    """Recordings of an earlier run, oldest first."""
    folder = site.state / "recordings" / camera
    folder.mkdir(parents=True, exist_ok=True)
    paths = [
        folder / f"{year}0101T00{n // 60:02}{n % 60:02}.000Z-{n}-zone-enter.mkv" for n in range(len(sizes))
    ]
    for path, size in zip(paths, sizes, strict=True):
        path.write_bytes(bytes(int(size)))
    return paths


def total_size(paths):
    return sum(path.stat().st_size for path in paths)


def busy_film(site, visits=10):
    """Each visit gives a clip of about 70 kB."""
    frames = film(40 * visits, *((first, first + 8) for first in range(15, 40 * visits, 40)))
    frames[:, :80] |= np.random.default_rng(0).integers(0, 64, frames[:, :80].shape, np.uint8)
    save(frames, site.folder / "busy.avi", "-c:v mjpeg -q:v 4 -pix_fmt yuvj420p")
    return camera_table("busy", "busy.avi")


def free_bytes(folder):
    return shutil.disk_usage(folder).free


@pytest.mark.parametrize("seed", range(2))
def test_a_busy_camera_gives_up_its_own_recordings_first(site, seed):
    chance, quota = np.random.default_rng(seed), 600_000
    share = quota // 4
    quiet = [
        leave(site, name, *chance.integers(1, share // 4, chance.integers(1, 4)), year=2019) for name in "ab"
    ]
    greedy = leave(site, "c", *chance.integers(20_000, 30_000, 14))
    log = site.run(DETECT, recording(quota_mb=quota / 1e6, snapshots=False), busy_film(site))
    assert "lost" not in log and "cut short" not in log
    assert all(path.exists() for paths in quiet for path in paths)
    left, own = site.files(camera="c"), site.files(camera="busy")
    assert left == greedy[-len(left) :] and len(left) < len(greedy) and total_size(left) >= share - 30_000
    assert 1 < len(own) < 10 and "-10-" in own[-1].name
    assert 0.8 * quota < total_size(site.files()) <= quota


def test_an_endless_event_keeps_its_newest_part_and_the_others_recordings(site):
    quiet = leave(site, "quiet", 100_000, 100_000)
    settings = recording(quota_mb=2.5, after=3600, snapshots=False)
    assert "cut short" not in site.run(DETECT, settings, busy_film(site, 18))
    clips = site.files(camera="busy")
    assert all(path.exists() for path in quiet) and total_size(site.files()) <= 2_500_000
    assert "-1-" not in clips[0].name and all(play(clip)[0] for clip in clips)


def test_old_recordings_go_when_the_disk_fills_before_the_quota(site, small_disk):
    old = leave(site, "busy", *[100_000] * 10)
    (site.state / "other").write_bytes(bytes(free_bytes(site.state)))
    log = site.run(DETECT, recording(snapshots=False), busy_film(site))
    assert "lost" not in log and "cut short" not in log and log.count("nearly full") == 1
    clips = [path for path in site.files() if path not in old]
    assert not old[5].exists() and len(clips) >= 5 and all(play(clip)[0] for clip in clips)
    assert free_bytes(site.state) > 150_000


def test_recordings_make_way_for_the_spool_while_nothing_is_recorded(site, small_disk, webcam):
    old = leave(site, "door", *[100_000] * 12)
    worker = site.start(DETECT, recording(), camera_table("door", f"{webcam.address}/mjpeg"))
    worker.await_results("door", 2)
    assert site.files() == old
    (site.state / "spool-like").write_bytes(bytes(free_bytes(site.state)))
    wait_for(lambda: free_bytes(site.state) >= 300_000)
    worker.stop()
    assert len(site.files()) >= 6 and site.files() == old[-len(site.files()) :]


def test_a_file_that_cannot_be_deleted_blocks_nothing(site, webcam):
    stuck, *others = leave(site, "door", *[40_000] * 5)
    worker = site.start(DETECT, recording(quota_mb=0.2), camera_table("door", f"{webcam.address}/mjpeg"))
    # Not even root can unlink a folder.
    stuck.unlink()
    (stuck / "inside").mkdir(parents=True)
    webcam.visitor = True
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    assert (
        worker.value("sluice_recordings_lost_total") == 0
        and worker.value("sluice_recordings_bytes") <= 200_000
    )
    worker.stop()
    assert not others[0].exists() and worker.log().count("cannot be deleted") == 1


def test_a_check_changes_nothing_and_a_run_tidies_up(site):
    [old, empty] = leave(site, "busy", 500_000, 0)
    partial = old.with_suffix(".jpg.123-0.part")
    partial.write_bytes(b"half")
    old.chmod(0o644)
    config = DETECT, recording(quota_mb=0.01, events=["zone-dwell"]), busy_film(site, 1)

    def listing():
        return {path: (path.stat().st_mode, path.stat().st_ctime_ns) for path in site.state.rglob("*")}

    before = listing()
    site.run(*config, flags=["--check"])
    assert listing() == before
    site.run(*config)
    assert not partial.exists() and not empty.exists() and old.stat().st_mode & stat.S_IRWXO == 0


def test_the_recordings_of_release_0_1_0_are_kept_and_listed(site, data, webcam):
    released = data / "released/0.1.0/state/recordings"
    shutil.copytree(released, site.state / "recordings", copy_function=shutil.copyfile)
    os.chmod(site.state / "recordings/yard", 0o755)
    old = {f"yard/{path.name}": path.read_bytes() for path in released.glob("yard/*")}
    worker = site.start(DETECT, recording(), camera_table("yard", f"{webcam.address}/mjpeg"))
    assert [entry["path"] for entry in worker.ask("recordings")] == sorted(old, reverse=True)
    assert len(old) == 3 and worker.value("sluice_recordings_bytes") == sum(map(len, old.values()))
    cross, enter = worker.ask("events", camera="yard")
    assert (cross["type"], cross["time"], "clip" in cross) == (
        "line-cross",
        "2026-12-31T01:06:21.513Z",
        False,
    )
    assert (enter["type"], enter["time"]) == ("zone-enter", "2026-12-31T01:06:21.511Z")
    links = {cross["snapshot"], enter["snapshot"], enter["clip"]}
    assert links == {f"/api/v1/recordings/{path}" for path in old}
    (site.folder / "played.mp4").write_bytes(worker.get(enter["clip"] + "/h264")[1])
    assert len(play(site.folder / "played.mp4")[0]) == len(play(next(released.glob("yard/*.mkv")))[0])
    webcam.visitor = True
    wait_for(lambda: worker.value("sluice_recordings_saved_total") == 2)
    worker.stop()

    worker = site.start(DETECT, recording(), camera_table("yard", f"{webcam.address}/mjpeg"))
    assert worker.ask("events", to="2026-12-31T02:00Z") == [cross, enter]
    for path, contents in old.items():
        assert worker.get(f"/api/v1/recordings/{path}") == (200, contents)
    worker.stop()
