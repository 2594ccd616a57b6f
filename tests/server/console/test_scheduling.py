import yaml
from playwright.sync_api import expect

from loadbay.definitions.schedules import Schedule
from loadbay.operations import plans, schedules

PROJECT = """
connections: {erp: {url: "sqlite:///erp.db"}}
loads:
  free: {kind: execute, sql: select 1}
  owned: {kind: replicate, from: "*@erp", to: "*@warehouse", method: cdc, schedule: {cron: "30 2 * * *", retry: 30m}}
"""


def open_dialog(page):
    page.get_by_role("button", name="Scheduling").press("Enter")
    return page.get_by_role("dialog")


def test_a_schedule_is_previewed_saved_shown_again_and_removed(serve, visit):
    served = serve(PROJECT, scheduler=False)
    page = visit(served, "/loads/free")
    page.expected.append("400")
    dialog = open_dialog(page)
    dialog.get_by_label("Repeat").select_option("Weekly")
    expect(dialog.get_by_label("Reload tables")).to_have_count(0)
    dialog.get_by_label("Interval").fill("2")
    dialog.get_by_label("Wed", exact=True).check()
    dialog.get_by_label("Start date").fill("2999-01-02")
    dialog.get_by_label("Start time").fill("02:30")
    dialog.get_by_label("As scheduled", exact=True).check()
    dialog.get_by_label("Time zone").fill("Berlin")
    expect(dialog.get_by_role("alert")).to_contain_text('Did you mean "Europe/Berlin"?')
    dialog.get_by_label("Time zone").fill("Europe/Berlin")
    expect(dialog.get_by_role("listitem").nth(1)).to_have_text("Wed 2999-01-16 02:30")
    dialog.get_by_role("button", name="Save").click()

    expect(page.locator(".facts")).to_contain_text("2 weeks")
    expect(page.get_by_role("button", name="Scheduling")).to_be_focused()
    wanted = {"every": "2w", "weekdays": ["wed"], "start": "2999-01-02 02:30", "timezone": "Europe/Berlin"}
    assert Schedule(**plans.plan(served.project, "free").schedule) == Schedule(**wanted, missed="skip")

    dialog = open_dialog(page)
    expect(dialog.get_by_role("listitem").nth(1)).to_have_text("Wed 2999-01-16 02:30")
    dialog.get_by_role("button", name="Remove").click()
    expect(page.locator(".facts")).not_to_contain_text("2 weeks")
    assert plans.plan(served.project, "free").schedule is None


def test_a_schedule_of_the_file_gives_yaml_to_paste_and_only_its_switch_is_saved(serve, visit):
    served = serve(PROJECT, scheduler=False)
    page = visit(served, "/loads/owned")
    dialog = open_dialog(page)
    expect(dialog.locator("pre")).to_contain_text('cron: "30 2 * * *"')
    dialog.get_by_label("Repeat").select_option("Monthly")
    dialog.get_by_label("Day of the month").fill("15")
    dialog.get_by_label("Reload tables").fill("4")
    expect(dialog.locator("pre")).to_contain_text("reload_every: 4")
    pasted = yaml.safe_load(dialog.locator("pre").inner_text())
    assert pasted == {"schedule": {"every": "1mo", "day": 15, "reload_every": 4, "retry": "30m"}}

    dialog.get_by_role("switch").uncheck()
    dialog.get_by_role("button", name="Save on or off").click()
    expect(page.locator(".facts")).to_contain_text("(off)")
    assert not schedules.schedule(served.project, "owned").enabled
    assert plans.plan(served.project, "owned").schedule["cron"] == "30 2 * * *"
