"""No change of the plant file is lost to a concurrent or an older one."""

import pytest

from judder.registry.activations import PlantConflictError, apply_plant
from judder.registry.topic import Registry


def read_versions(site):
    with Registry(site.settings) as registry:
        assert registry.problems == []
        return [version.entry.decompress_text() for _, version in registry.view.plants]


def test_the_log_refuses_a_change_whose_base_was_replaced_just_before_its_write(site, monkeypatch):
    with Registry(site.settings) as registry:
        append = registry.append

        def append_after_another_change(entry):
            site.apply_plant("[machines.first]")
            append(entry)

        monkeypatch.setattr(registry, "append", append_after_another_change)
        with pytest.raises(PlantConflictError, match="version 1"):
            apply_plant(registry, "[machines.second]")
        with pytest.raises(PlantConflictError):
            apply_plant(registry, "[machines.third]", base_revision="outdated")
    assert read_versions(site) == ["[machines.first]"]


def test_one_of_two_simultaneous_commands_is_refused(site, tmp_path, judder):
    texts = ["[machines.a]", "[machines.b]"]
    paths = [tmp_path / "a.toml", tmp_path / "b.toml"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    commands = [site.start("plant", "apply", path) for path in paths]
    statuses = [command.wait(200) for command in commands]

    assert sorted(statuses) == [0, 1], site.read_logs()
    assert "judder plant show" in commands[statuses.index(1)].log.read_text()
    assert read_versions(site) == [texts[statuses.index(0)]]
    judder("plant", "apply", paths[statuses.index(1)], "--base-version", 0, env=site.env, status=1)
    judder("plant", "apply", paths[statuses.index(1)], env=site.env)


def test_restore_and_migration_refuse_to_undo_a_newer_plant_file(site, judder):
    site.apply_plant("[machines.old]")
    judder("backup", "site.backup", env=site.env)
    old_prefix = site.settings.prefix
    env = site.env | {"JUDDER_PREFIX": f"{old_prefix}-2"}
    judder("setup", "--partitions", 4, env=env)
    (site.directory / "new.toml").write_text("[machines.new]")
    judder("plant", "apply", "new.toml", env=env)

    for command in (["restore", "site.backup"], ["setup", "--from-prefix", old_prefix]):
        assert "plant file" in judder(*command, env=env, status=2).stderr
    assert judder("plant", "show", env=env).stdout == "[machines.new]"


def test_listing_times_need_no_earlier_version_to_be_parsed(site, monkeypatch):
    monkeypatch.setattr("judder.registry.topic.ACTIVATION_DELAY", 0)
    with Registry(site.settings) as registry:
        for names in ("ab", "ac", "abc"):
            apply_plant(registry, "\n".join(f"[machines.{name}]" for name in names))
    monkeypatch.delattr("judder.registry.view.parse_plant_document")
    with Registry(site.settings) as registry:
        times = [applied_at for applied_at, _ in registry.view.plants]
        assert registry.view.find_listing_times("abc") == dict(zip("acb", times, strict=True))
