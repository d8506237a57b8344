"""The console in headless Chromium. Any error of a page, and any request elsewhere, fails a test."""

import contextlib
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from pages import NO_RESULTS_CACHE, Login, with_passwords
from support import ENDLESS, Sql, create_numbers, require

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])


@contextlib.contextmanager
def visit(browser, daemon, **options):
    address, troubles = f"http://localhost:{daemon.web_port}/", []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or troubles.append(request.url))
        page.goto(address)
        yield page
        expect(page.locator("#trouble")).to_be_hidden()
        assert not troubles


@pytest.fixture
def served(start_daemon):
    daemon = start_daemon(NO_RESULTS_CACHE)
    with Sql(daemon.port) as sql:
        create_numbers(sql)
        yield daemon, sql


def go(page, name):
    page.locator("nav").get_by_role("link", name=name).click()


def run(page, text):
    go(page, "SQL")
    page.get_by_role("textbox", name="SQL").fill(text)
    page.get_by_role("button", name="Run").click()


def test_a_running_query_is_killed_and_shows_its_plan(browser, served):
    daemon, sql = served
    with visit(browser, daemon) as page:
        expect(page.locator(".chart h2")).to_have_text(["Cache hit rate", "Memory", "Load"])
        cursor = sql.connection.cursor()
        cursor.execute(ENDLESS, async_=True)
        page.locator("#running").get_by_role("button", name="Kill").click()
        expect(page.locator("#running")).to_have_text("Nothing is running.")
        page.get_by_label("State").select_option("Cancelled")
        expect(page.locator("#ended .badge")).to_have_text(["cancelled"])
        page.locator("#ended a").click()
        expect(page.locator(".error")).to_contain_text("invoked KILL QUERY")
        expect(page.locator(".node", has_text="Scan numbers")).to_have_count(4)
        boxes = [node.bounding_box() for node in page.locator(".node").all()]
        assert len({(box["x"], box["y"]) for box in boxes}) == len(boxes)
        cursor.close()


def test_the_sql_page_runs_scripts_and_leads_to_plans(browser, served):
    with visit(browser, served[0]) as page:
        run(page, "CREATE TABLE made (id int); SELECT n, NULL FROM numbers WHERE n < 3 ORDER BY n")
        expect(page.locator("#results td")).to_have_text(["0", "NULL", "1", "NULL", "2", "NULL"])
        page.get_by_role("link", name="Plan and stages").last.click()
        expect(page.locator(".lane .name")).to_contain_text(["Compile", "Scan numbers", "Sort"])
        page.locator(".node", has_text="Scan numbers").click()
        expect(page.locator(".inspector")).to_contain_text(re.compile(r"Rows3, estimated.*Cache\d hits"))

        go(page, "SQL")
        editor = page.get_by_role("textbox", name="SQL")
        editor.fill("SELECT ")
        page.locator(".tree summary", has_text="made").click()
        page.locator(".leaves").get_by_role("button", name="id int").click()
        expect(editor).to_have_value("SELECT `id`")

        run(page, "SELECT * FROM numbers a, numbers b; SELECT missing; SELECT 'never'")
        expect(page.locator("#results .error")).to_contain_text("missing")
        expect(page.locator("#results h2")).to_contain_text(["The first 1,000 rows"])
        expect(page.locator("#results h2")).to_have_count(1)
        run(page, ENDLESS)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#results .error")).to_contain_text("cancelled")


def test_cache_daemons_pools_and_settings(browser, served):
    daemon, sql = served
    sql("CACHE TABLE numbers")
    for statement in ["CREATE RESOURCE PLAN day", "ALTER RESOURCE PLAN day ENABLE ACTIVATE"]:
        sql(statement)
    with visit(browser, daemon) as page:
        go(page, "Cache")
        page.locator("summary", has_text="default.numbers").click()
        expect(page.get_by_role("cell", name="n", exact=True)).to_be_visible()
        go(page, "Daemons")
        expect(page.locator("tbody tr")).to_contain_text(["standalone"])
        go(page, "Pools")
        expect(page.locator("tbody tr").last).to_contain_text(re.compile("default.*100%.*0 / 4"))
        go(page, "Settings")
        page.get_by_role("searchbox").fill("results.cache.enabled")
        expect(page.locator("tbody tr").first).to_contain_text("command line")


def test_users_text_stays_text(browser, served):
    with visit(browser, served[0]) as page:
        run(page, f"SELECT concat('{MARKUP}', n) `{MARKUP}` FROM numbers WHERE n = 1; SELECT `{MARKUP}`")
        expect(page.locator("#results td")).to_have_text([f"{MARKUP}1"])
        expect(page.locator("#results .error")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
        page.get_by_role("link", name="Plan and stages").click()
        expect(page.locator(".node").first).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
        go(page, "Queries")
        expect(page.locator("#ended a").first).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)


def test_a_user_logs_in_and_sees_their_own(browser, start_daemon, tmp_path):
    daemon = start_daemon(*with_passwords(tmp_path / "data"))
    for user in ["ann", "bob"]:
        with Login(daemon.port, user) as sql:
            sql(f"CREATE TABLE of_{user} (n int)")
    with visit(browser, daemon, http_credentials={"username": "bob", "password": "bob-secret"}) as page:
        expect(page.locator("#ended")).to_contain_text("of_bob")
        expect(page.locator("#ended")).not_to_contain_text("ann")
        run(page, "SELECT current_user()")
        expect(page.locator("#results td")).to_have_text(["bob"])
        expect(page.locator(".tree summary")).to_have_text(["of_bob"])
