import json

from tests.support import wait_until


def test_published_files_load_with_their_values_through_a_served_folder(bay, shared_data):
    shop, spectrum = shared_data / "jaffle-shop", shared_data / "csv-spectrum"
    files = [*shop.glob("*.csv"), *spectrum.glob("csvs/*.csv")]
    assert len(files) == 14
    bay.define_all({file.stem: bay.load(file.name, file.stem, schedule="continuous") for file in files})
    with bay.served():
        for file in files:
            bay.put(file.name, file.read_bytes())
        wait_until(lambda: all(name.endswith((".done", ".failed")) for name in bay.names()))

    expected = json.loads((shop / "expected.json").read_text())
    assert {table: bay.query(f"select count(*) from {table}")[0][0] for table in expected["rows"]} == expected["rows"]
    assert bay.query("select sum(amount) from raw_payments") == [(expected["payments_amount_sum"],)]
    for file in spectrum.glob("json/*.json"):
        names = [name for name, *_ in bay.query(f'describe "{file.stem}"')]
        # The expected records have every value as a string.
        rows = bay.query(f"select coalesce(columns(*)::text, '') from \"{file.stem}\"")
        assert [dict(zip(names, row, strict=True)) for row in rows] == json.loads(file.read_bytes()), file.stem
