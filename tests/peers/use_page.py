"""use_page.py operate|teach|calibrate|interrupt URL PID PASSWORD

Runs one user scenario against the page in headless Chromium, and prints the results as JSON.
"""

import json
import os
import re
import shutil
import signal
import sys
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from playwright.sync_api import expect, sync_playwright

scenario, url, pid, password = sys.argv[1:]
VIEWPORTS = {"phone": {"width": 390, "height": 844}, "panel": {"width": 1024, "height": 768}}
MARKUP = "<img src=x onerror=alert(1)>"
FIND_COVERED_SCRIPT = """["stop", "banner", "stale"].filter((id) => {
    const node = document.getElementById(id);
    const {x, y, width, height} = node.getBoundingClientRect();
    return !node.hidden && !node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
})"""
expect.set_options(timeout=60_000)


def click_button(name):
    page.get_by_role("button", name=name, exact=True).first.click()


def open_screen(screen):
    page.get_by_role("link", name=screen, exact=True).click()


def expect_state(text):
    expect(page.locator("#state")).to_have_text(text)


def check_layout(name):
    """Asserts, in each viewport, no horizontal overflow and no overlay on Stop or the bars."""
    screenshot_directory = os.environ.get("SCREENSHOTS")
    for size, viewport in VIEWPORTS.items():
        page.set_viewport_size(viewport)
        page.wait_for_timeout(800 if screenshot_directory else 0)
        if screenshot_directory:
            page.screenshot(path=Path(screenshot_directory) / f"{name}-{size}.png")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (name, size)
        assert page.evaluate(FIND_COVERED_SCRIPT) == [], (name, size)
    assert page.locator("img").count() == 0


def check_cross_origin_rejected():
    """Sends `start` from another localhost origin, by CORS fetch, no-cors fetch and form POST."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    Thread(target=server.serve_forever, daemon=True).start()
    other_page = page.context.new_page()
    other_page.goto(f"http://127.0.0.1:{server.server_port}/")
    script = """async (url) => {
        const sent = {method: "POST", body: "{}", headers: {"content-type": "application/json"}};
        await Promise.allSettled([fetch(url, sent), fetch(url, {...sent, mode: "no-cors"})]);
        const form = Object.assign(document.createElement("form"), {method: "POST", action: url});
        document.body.appendChild(form).submit();
    }"""
    with other_page.expect_response(
        lambda response: response.request.is_navigation_request()
    ) as response_info:
        other_page.evaluate(script, url + "api/commands/start")
    assert response_info.value.status == 403
    other_page.close()
    page.wait_for_timeout(1000)


def run_operation():
    open_screen("Control")
    page.get_by_label("New lot").fill(MARKUP)
    click_button("Begin the lot")
    expect(page.locator("#lot")).to_have_text(MARKUP)
    click_button("Start")
    expect_state("Sorting")
    expect(page.get_by_role("button", name="Begin the lot")).to_be_disabled()
    page.get_by_label("Sensitivity").fill("60")
    expect(page.locator("#preview")).to_contain_text(re.compile(r"^60 would reject [\d.]+%"))
    check_layout("control")
    click_button("Apply")
    expect(page.locator("#preview-rule")).to_contain_text("It is in use")

    open_screen("Belt")
    expect(page.locator("ellipse.rejected").nth(3)).to_be_attached()
    click_button("Freeze")
    page.locator("ellipse.rejected").nth(3).click(force=True)
    expect(page.locator("#kernel")).to_contain_text("rejected")
    expect(page.locator("#spectrum path")).to_be_visible()
    check_layout("belt")
    open_screen("Overview")
    expect(page.locator("#rate")).to_contain_text("%")
    check_layout("overview")

    open_screen("Control")
    click_button("33% mouldy")
    expect(page.locator("#banner")).to_contain_text("over the normal 24.0%")
    open_screen("Overview")
    check_layout("overview-alarm")
    open_screen("Alarms")
    expect(page.locator("#alarm-reject_rate_high")).to_contain_text("not acknowledged")
    check_layout("alarms")
    click_button("Acknowledge all")
    expect(page.locator("#alarm-reject_rate_high")).to_contain_text("· acknowledged")
    click_button("Shelve for 30 min")
    expect(page.locator("#banner")).to_contain_text("1 shelved")

    click_button("Stop")
    expect_state("Stopped")
    open_screen("Overview")
    page.wait_for_timeout(1000)
    counts = [int(text.replace(",", "")) for text in page.locator("#counts dd").all_inner_texts()]
    open_screen("History")
    expect(page.locator("#rows")).to_contain_text(f"{counts[0]:,}")
    check_layout("history")
    with page.expect_download() as download:
        click_button("CSV")
    download.value.save_as("lot.csv")
    click_button("Report")
    expect(page.frame_locator("#report-frame").locator("h1")).to_have_text(f"Lot {MARKUP}")
    check_layout("lot-report")
    os.kill(int(pid), signal.SIGSTOP)
    expect(page.locator("#stale")).to_contain_text("No live data")
    check_layout("lot-report-stale")
    os.kill(int(pid), signal.SIGCONT)
    with page.expect_download() as download:
        click_button("Save")
    download.value.save_as("lot.html")
    click_button("Close")
    click_button("Changes")
    expect(page.locator("#rows")).to_contain_text(f"new lot: {MARKUP}")
    check_layout("changes")

    os.kill(int(pid), signal.SIGSTOP)
    expect(page.locator("#stale")).to_contain_text("No live data")
    check_layout("stale")
    os.kill(int(pid), signal.SIGCONT)
    expect(page.locator("#stale")).to_be_hidden()
    check_cross_origin_rejected()
    expect_state("Stopped")
    return {"lot": MARKUP, "counts": counts}


def sign_in(name):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(password)
    click_button("Sign in")
    expect(page.locator("#sign-out")).to_contain_text(name)


def run_training():
    bad_class = f"=SUM(1,2)/'; {MARKUP}"
    expect(page.get_by_label("Password")).to_be_visible()
    check_layout("sign-in")
    sign_in("guest")
    open_screen("Control")
    expect(page.get_by_role("button", name="Start")).to_be_disabled()
    page.locator("#sign-out").click()
    sign_in("teacher")

    open_screen("Teach")
    page.get_by_label("Product").fill("../maize <b>")
    page.locator("#sample-seconds").fill("1")
    for hopper, name in [("All sound", "sound"), ("All mouldy", bad_class)]:
        click_button(hopper)
        page.get_by_label("Class", exact=True).fill(name)
        click_button("Record a sample")
        expect(page.locator("#classes")).to_contain_text(f"{name} 1 sample")
    page.get_by_label(f"Reject {bad_class}").check()
    page.get_by_label("Search time limit in seconds").fill("1")
    click_button("Train")
    expect(page.locator("#training")).to_contain_text("held-out kernels", timeout=240_000)
    click_button("Report")
    expect(page.frame_locator("#report-frame").locator("body")).to_contain_text(bad_class)
    assert page.frame_locator("#report-frame").locator("img").count() == 0
    check_layout("recipe-report")
    click_button("Close")
    click_button("Activate")
    expect(page.locator("#trained-recipes")).to_contain_text("In use")
    check_layout("teach")

    open_screen("Control")
    click_button("Enter maintenance")
    click_button("3")
    page.locator("#test-seconds").fill("2")
    click_button("Run the test")
    click_button("Yes")
    page.get_by_label("Kernels in the good bin").fill("0")
    click_button("Save")
    expect(page.locator("#lane-tests")).to_contain_text("Found in the good bin")
    check_layout("maintenance")
    lane_test = page.locator("#lane-tests").inner_text()
    click_button("Leave maintenance")
    click_button("15% mouldy")
    click_button("Start")
    expect(page.locator("#preview")).to_contain_text(re.compile(r"last \d{3} kernels"))
    open_screen("History")
    click_button("Recordings")
    expect(page.locator("#rows")).to_contain_text(bad_class)
    check_layout("recordings")
    return {"bad": bad_class, "lane_test": lane_test}


def run_calibration():
    open_screen("Camera")
    expect(page.locator("#lamp")).to_have_text(re.compile(r"^6\d%$"))
    expect(page.locator("#across path")).to_be_visible()
    expect(page.locator("#focus")).to_contain_text("Lay a sharp edge")
    check_layout("camera")
    open_screen("Control")
    click_button("Start")
    expect(page.locator("#banner")).to_contain_text("The illumination is 64%")
    open_screen("Camera")
    expect(page.get_by_role("button", name="Calibrate")).to_be_disabled()
    click_button("Stop")
    click_button("Calibrate")
    click_button("Yes")
    expect(page.locator("#lamp")).to_have_text("100%")
    return {}


def get_kernel_count():
    return page.request.get(url + "api/status").json()["total"]["kernels"]


def run_interruption():
    open_screen("Teach")
    page.get_by_label("Product").fill("maize")
    page.get_by_label("Class", exact=True).fill("sound")
    page.locator("#sample-seconds").fill("1")
    click_button("Record a sample")
    delete_button = page.get_by_role("button", name="Delete the last sample")
    expect(delete_button).to_be_enabled()
    page.locator("#sample-seconds").fill("600")
    initial_kernel_count = get_kernel_count()
    click_button("Record a sample")
    expect(delete_button).to_be_disabled()
    # A sample that is stopped before its first line is not saved.
    deadline = time.monotonic() + 60
    while get_kernel_count() == initial_kernel_count:
        assert time.monotonic() < deadline, "the sample has no kernels"
        page.wait_for_timeout(100)
    click_button("Stop")
    expect(page.locator("#classes")).to_contain_text("sound 2 samples")
    delete_button.click()
    expect(page.locator("#question")).to_contain_text("Delete the sample of sound from")
    check_layout("confirmation")
    click_button("Yes")
    expect(page.locator("#classes")).to_contain_text("sound 1 sample")

    # Commands that never get a response must not block Stop.
    open_screen("Control")
    click_button("Start")
    expect_state("Sorting")
    pending_routes = []
    page.route("**/api/commands/record", lambda route: pending_routes.append(route))
    for _ in range(3):
        click_button("Record 10 s")
    expect(page.locator("#refusal")).to_contain_text("2 earlier commands are still pending")
    open_screen("History")
    click_button("Report")
    expect(page.locator("#report-frame")).to_be_visible()
    click_button("Stop")
    expect_state("Stopped")
    for route in pending_routes:
        route.fulfill(json={})

    open_screen("Control")
    click_button("Enter maintenance")
    page.locator("#test-seconds").fill("600")
    click_button("Run the test")
    click_button("Yes")
    expect_state("Lane test")
    click_button("Stop")
    expect(page.locator("#lane-tests")).to_contain_text(re.compile("incomplete.*no result"))
    expect(page.get_by_label("Kernels in the good bin")).to_have_count(0)
    click_button("Run the test")
    click_button("Yes")
    expect_state("Lane test")
    click_button("Abort")
    open_screen("History")
    click_button("Lane tests")
    expect(page.locator("td[data-heading=Result]")).to_have_text(["incomplete"] * 2)
    click_button("Acknowledge")
    check_layout("lane-test-aborted")

    def prepend_cleared_alarm(route):
        status = route.fetch().json()
        fault = next(alarm for alarm in status["alarms"] if alarm["name"] == "fault")
        cleared = {"name": "link", "active": False, "acknowledged": False, "cause": "cleared"}
        status["alarms"] = [fault | cleared, fault | {"cause": "active fault"}]
        route.fulfill(json=status)

    page.route("**/api/status", prepend_cleared_alarm)
    expect(page.locator("#headline")).to_contain_text("Active fault (1 more")
    page.unroute_all(behavior="ignoreErrors")
    return {}


def handle_dialog(dialog):
    errors.append(f"a modal dialog opened: {dialog.message}")
    dialog.dismiss()


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page, errors = browser.new_context(viewport=VIEWPORTS["panel"], locale="en-GB").new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", handle_dialog)
    page.on(
        "request",
        lambda request: request.url.startswith((url, "blob:")) or errors.append(request.url),
    )
    page.goto(url)
    try:
        scenarios = {
            "operate": run_operation,
            "teach": run_training,
            "calibrate": run_calibration,
            "interrupt": run_interruption,
        }
        result = scenarios[scenario]()
    finally:
        print(page.locator("body").inner_text(), errors, file=sys.stderr)
    assert not errors
    print(json.dumps(result))
