import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from loadbay.connectors.s3.store import S3Store
from loadbay.core.errors import DefinitionError
from loadbay.loads.files import sightings
from tests.loads.files.inboxes import REMOTE
from tests.support import wait_until


def on(*stores):
    return pytest.mark.parametrize("inbox", stores or list(REMOTE), indirect=True)


def connect(bay, **settings):
    own = bay.inbox.connections["remote"] | settings
    bay.inbox.connections["remote"] = {key: value for key, value in own.items() if value is not None}
    bay.define()


@pytest.fixture
def unsettled(bay, monkeypatch):
    """With no `settle`, and shorter default waits."""
    monkeypatch.setattr(sightings, "QUIET", 1.0)
    monkeypatch.setattr(sightings, "QUIET_IF_FRESH", 1.5)
    bay.inbox.settings = {}
    bay.define()


@contextmanager
def frozen(server):
    processes = server.processes()
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


@on()
def test_one_run_loads_a_file_that_is_sitting_there(bay, unsettled):
    bay.deliver("ä b+c%20&.csv", 1)
    bay.run()
    assert (bay.ids(), bay.names()) == ([1], ["ä b+c%20&.csv.done"])


@on()
def test_one_bad_file_among_many_fails_alone(bay):
    for id in range(100, 116):
        bay.deliver(f"{id}.csv", id)
    bay.put("bad.csv", 'id,note\n1,"open\n')
    bay.run("ERROR")
    assert bay.ids() == list(range(100, 116))
    assert bay.names() == [*(f"{id}.csv.done" for id in range(100, 116)), "bad.csv.failed"]


@on()
def test_copy_reads_a_tree_and_touches_nothing(bay):
    bay.deliver("a.csv", *range(1, 400_000))
    bay.deliver("below/b.csv", 0)
    assert bay.command("copy", bay.inbox.at("**/?.csv"), "sales@warehouse").returncode == 0
    assert bay.query("select count(distinct id), max(id) from sales") == [(400_000, 399_999)]
    assert bay.names() == ["a.csv", "below/b.csv"]


@on()
def test_a_description_file_may_be_remote(bay):
    bay.put("sales.desc", "TABLE sales ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' (id, note)")
    bay.put("a.txt", "1|x\n")
    bay.define(pattern="*", format={"descfile": bay.inbox.at("sales.desc")})
    bay.run()
    assert (bay.ids(), bay.names()) == ([1], ["a.txt.done", "sales.desc"])


@on()
def test_a_file_that_is_replaced_while_it_is_read_is_not_committed(bay, before_commit):
    bay.define(preload_action="none")
    bay.deliver("a.csv", 1)
    before_commit(lambda: bay.deliver("a.csv", 1, 2))
    bay.run()
    assert (bay.ids(), bay.outcomes()) == ([1, 2], [("a.csv", "loaded")])


@on()
def test_a_silent_server_costs_no_file(bay):
    connect(bay, timeout="1s")
    bay.define(failed_action="delete")
    bay.deliver("a.csv", 1)
    with frozen(bay.inbox.server):
        assert "cannot be reached" in bay.run("ERROR").error
        assert bay.project.check(offline=True).ok
    wait_until(lambda: bay.project.run().status == "OK")
    assert (bay.ids(), bay.names()) == ([1], ["a.csv.done"])


@on("sftp", "hdfs")
def test_a_connection_that_breaks_in_a_pass_costs_no_file_and_is_made_again(bay, before_commit):
    connect(bay, timeout="2s")
    bay.define(failed_action="delete")
    bay.deliver("a.csv", 1)
    before_commit(bay.inbox.server.stop)
    assert "cannot be reached" in bay.run("ERROR").error
    bay.inbox.server.start()
    bay.run()
    assert (bay.ids(), bay.names()) == ([1], ["a.csv.done"])


@on("sftp")
def test_a_served_folder_keeps_one_login_and_makes_another_after_a_break(bay):
    server = bay.inbox.server
    bay.define(schedule={"every": "1s"})
    before = server.log.read_text().count("Accepted publickey")
    with bay.served():
        for id in range(3):
            if id == 2:
                server.stop()
                server.start()
            bay.deliver(f"{id}.csv", id)
            wait_until((bay.inbox.folder / f"{id}.csv.done").exists)
    assert server.log.read_text().count("Accepted publickey") - before == 2


@on("sftp")
@pytest.mark.parametrize("date", [1_000_000_000, 4_000_000_000], ids=["slow clock", "fast clock"])
def test_a_growing_file_waits_whatever_its_date(bay, unsettled, monkeypatch, date):
    path = bay.inbox.folder / "slow.csv"
    bay.put("slow.csv", "id,note\n1,x\n", modified=date)
    bay.put("whole.csv", "id,note\n3,x\n", modified=date)
    waits = sightings.Sightings.waits

    def then_grow(*arguments):
        monkeypatch.setattr(sightings.Sightings, "waits", waits)
        with path.open("a") as file:
            file.write("2,x\n")
        os.utime(path, (date, date))
        return waits(*arguments)

    monkeypatch.setattr(sightings.Sightings, "waits", then_grow)
    bay.run()
    assert bay.ids() == [3]
    bay.run()
    assert bay.ids() == [1, 2, 3]


@on("sftp")
def test_a_settle_too_long_to_wait_for_counts_across_runs(bay, monkeypatch):
    monkeypatch.setattr("loadbay.loads.files.LONGEST_WAIT", 0)
    bay.define(settle="2s")
    bay.deliver("a.csv", 1)
    assert bay.run().rows_inserted == 0
    wait_until(lambda: bay.run().rows_inserted, interval=0.3)


@on("hdfs")
def test_a_file_that_is_open_on_hdfs_waits_though_its_length_stands_still(bay):
    with bay.inbox.server.client.create(f"{bay.inbox.uri}/a.csv") as file:
        file.write(b"id,note\n1,x\n")
        bay.run()
        assert bay.names() == ["a.csv"]
    bay.run()
    assert bay.ids() == [1]


@on("sftp")
@pytest.mark.parametrize("trusted", [None, "SHA256:another"], ids=["unknown", "changed"])
def test_an_untrusted_host_key_is_shown_with_the_way_to_trust_it(bay, monkeypatch, trusted):
    monkeypatch.setenv("HOME", str(bay.root))
    connect(bay, host_key=trusted)
    bay.deliver("a.csv", 1)
    done = bay.command("run")
    shown = subprocess.check_output(["ssh-keygen", "-lf", bay.inbox.server.folder / "host.pub"], text=True).split()[1]
    assert f'host_key: "{shown}"' in done.stderr + done.stdout
    assert (done.returncode, bay.names()) == (1, ["a.csv"])
    connect(bay, host_key=shown)
    assert bay.run().rows_inserted == 1


@on("sftp")
def test_known_hosts_and_a_key_with_a_passphrase(bay):
    server = bay.inbox.server
    (bay.root / "hosts").write_text(f"[127.0.0.1]:{server.port} {server.host_key}\n")
    connect(bay, host_key=None, known_hosts="hosts", private_key=f"${{file:{server.locked_key}}}", passphrase="wrong!")
    bay.deliver("a.csv", 1)
    assert "passphrase" in bay.run("ERROR").error
    connect(bay, passphrase=server.passphrase)
    assert bay.run().rows_inserted == 1


@on("sftp", "s3")
def test_secrets_reach_no_output_and_no_stored_file(bay):
    server, own = bay.inbox.server, bay.inbox.connections["remote"]
    secret = own.get("secret_access_key") or server.key.read_text().splitlines()[4]
    if "private_key" in own:
        connect(bay, url=server.url.replace("@", ":hunter2-word@"))
    bay.deliver("a.csv", 1)
    done = bay.command("run", "--verbose")
    stored = [path.read_bytes() for path in bay.root.rglob("*") if path.is_file() and path.name != "loadbay.yaml"]
    assert bay.ids() == [1]
    for text in (*stored, done.stdout.encode(), done.stderr.encode()):
        assert secret.encode() not in text and b"hunter2-word" not in text


@on("s3")
@pytest.mark.parametrize("left", ["a.csv.done", "away/a.csv"])
def test_a_kill_between_copy_and_delete_leaves_one_copy(bay, left):
    bay.define(postload_action="rename" if left.endswith(".done") else {"move": bay.inbox.at("away")})
    bay.deliver("a.csv", 1)
    bay.crash("after_copy")
    assert len(bay.names()) == 2
    bay.run()
    assert (bay.ids(), bay.names()) == ([1], [left])


@on("s3")
def test_an_object_that_takes_the_name_between_copy_and_delete_is_loaded(bay, monkeypatch):
    delete = S3Store.delete

    def overtaken(*arguments):
        monkeypatch.undo()
        bay.deliver("a.csv", 2)
        delete(*arguments)

    monkeypatch.setattr(S3Store, "delete", overtaken)
    bay.deliver("a.csv", 1)
    bay.run()
    bay.run()
    assert (bay.ids(), bay.names()) == ([1, 2], ["a.csv.2.done", "a.csv.done"])


@on("s3", "hdfs")
def test_a_listing_goes_past_its_first_page(bay):
    client, inbox = bay.inbox.server.client, bay.inbox

    def finished(id):
        if isinstance(inbox, REMOTE["s3"]):
            return client.put_object(Bucket=inbox.bucket, Key=f"inbox/{id}.csv.done")
        return client.mkdirs(f"{inbox.uri}/{id}")

    for id in range(1001):
        finished(id)
    bay.deliver("z.csv", 1)
    assert bay.run().rows_inserted == 1


@pytest.mark.parametrize(
    "statement",
    [
        "FROM {hdfs}/data/sales/ SCHEDULE PERIODIC 15 MINUTES DESCFILE {hdfs}/sales.desc",
        "FROM {HDFS}/data/sales/ SCHEDULE CONTINUES DESCFILE {HDFS}/sales.desc POSTLOAD_FILE_ACTION MOVE HDFS://{done}",
        "FROM {bare}/data/sales/ SCHEDULE CONTINUES DESCFILE {bare}/sales.desc POSTLOAD_FILE_ACTION MOVE {bare}/done",
    ],
    ids=["plain", "capitals and move", "no host"],
)
@on("hdfs")
def test_statements_load_from_hdfs(bay, unsettled, monkeypatch, statement):
    server, folder = bay.inbox.server, bay.inbox.uri
    monkeypatch.setenv("HADOOP_CONF_DIR", str(server.folder))
    bay.define_all({})
    bay.put("sales.desc", "TABLE sales ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' (id, note)")
    bay.put("data/sales/a.csv", "1|x\n")
    places = {"hdfs": server.url + folder, "HDFS": server.url.upper() + folder, "bare": f"HDFS://{folder}"}
    bay.project.sql(f"CREATE SCHEDULED LOAD sales {statement.format(**places, done=f'{folder}/done')};")
    bay.run()
    left = "done/a.csv" if "MOVE" in statement else "data/sales/a.csv.done"
    assert (bay.ids(), bay.names()) == ([1], [left, "sales.desc"])


@pytest.mark.parametrize(
    ("clauses", "left"),
    [
        ("/*.csv SCHEDULE CONTINUES {}", ["a.csv.done", "b.csv.failed"]),
        ("/ SCHEDULE PERIODIC 1 HOURS {} PRELOAD_FILE_ACTION NONE", ["a.csv.done", "b.csv.failed"]),
        ("/ SCHEDULE PERIODIC 1 HOURS {} POSTLOAD_FILE_ACTION MOVE {}/done", ["b.csv.failed", "done/a.csv"]),
        ("/ SCHEDULE PERIODIC 1 HOURS {} FAILED_FILE_ACTION DELETE", ["a.csv.done"]),
    ],
)
def test_the_same_statements_load_from_a_local_folder(local_bay, clauses, left):
    bay, description = local_bay, local_bay.root / "sales.desc"
    bay.define_all({})
    description.write_text("TABLE sales ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' (id, note)")
    bay.put("a.csv", "1|x\n")
    bay.put("b.csv", "2|x|y\n")
    rest = clauses.format(f"DESCFILE {description}", bay.inbox.uri)
    bay.project.sql(f"CREATE SCHEDULED LOAD sales FROM {bay.inbox.uri}{rest};")
    bay.run("ERROR")
    assert (bay.ids(), bay.names()) == ([1], left)


@pytest.mark.parametrize(("extra", "module"), [("sftp", "asyncssh"), ("s3", "boto3"), ("hdfs", "hdfs_native")])
def test_a_missing_extra_is_named_with_its_install_command(tmp_path, extra, module):
    code = f"import sys; sys.modules['{module}'] = None; from loadbay.cli import main; main()"
    command = [sys.executable, "-c", code, "copy", f"{extra}://127.0.0.1:1/*.csv", "sales@warehouse"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, f'pip install "loadbay[{extra}]"' in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "s3://b", "host_key": "x"}, "only for a URL that starts with sftp://"),
        ({"url": "s3://b", "access_key_id": "x"}, "needs secret_access_key"),
        ({"url": "sftp://h", "host_key": "x", "known_hosts": "y"}, "either host_key or known_hosts"),
    ],
)
def test_settings_that_do_not_fit_are_refused(local_bay, settings, message):
    local_bay.connection = settings
    local_bay.define()
    with pytest.raises(DefinitionError, match=message):
        local_bay.run()


def test_the_documented_project_is_valid(local_bay):
    page = (Path(__file__).parents[3] / "docs/remote-folders.md").read_text(encoding="utf-8")
    (local_bay.root / "loadbay.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    (local_bay.root / "key.pem").write_text("not read offline")
    (local_bay.root / ".env").write_text("S3_KEY_ID=an-id\nS3_SECRET=a-secret\n")
    assert local_bay.project.check(offline=True).ok
