"""The browser view in a real headless Chromium. `make test-browser` runs these, and leaves their
screenshots in build/browser/."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.conftest import ROOT

MARKUP = "<img src=x onerror=document.title='run'> **a**"
FLAGS = "headless no-first-run disable-quic disable-background-networking disable-component-update"


class Tab:
    def __init__(self, driver):
        self.driver = driver

    def until(self, condition, seconds=60):
        return WebDriverWait(self.driver, seconds, 0.1).until(lambda _: condition())

    def notes(self):
        script = """return [...document.querySelectorAll('.simgym-notes b')].map(
            title => [title.textContent, title.nextElementSibling.textContent])"""
        return dict(self.driver.execute_script(script))

    def note(self, title):
        return self.notes().get(title, "")

    def control(self, label):
        name = self.driver.find_element("xpath", f"//label[normalize-space()='{label}']")
        box = "*[self::textarea or self::input[not(@type='hidden')]]"
        return name.find_element("xpath", f"ancestor::*[.//{box}][1]//{box}")

    def type(self, label, text):
        self.control(label).send_keys(Keys.CONTROL, "a", Keys.NULL, str(text), Keys.ENTER)

    def click(self, label):
        self.driver.find_element("xpath", f"//button[normalize-space()='{label}']").click()

    def ending(self, pattern):
        return self.until(lambda: re.match(pattern, self.note("Last ending")))

    def scene(self, name=None):
        time.sleep(1.5)  # the page draws in software
        image = Image.open(io.BytesIO(self.driver.get_screenshot_as_png())).convert("RGB")
        if name:
            (ROOT / "build" / "browser").mkdir(parents=True, exist_ok=True)
            image.save(ROOT / "build" / "browser" / f"{name}.png")
        return np.array(image, int)[:, : image.width // 2]

    def moves_and_scrubs_back(self, name, frame):
        def pause_late():
            self.control("Pause").click()
            time.sleep(1)
            if int(self.control("Frame").get_attribute("value")) > frame:
                return True
            self.control("Pause").click()
            time.sleep(1)
            return False

        self.until(pause_late)
        pictures = []
        for at in (0, frame, 0):
            self.type("Frame", at)
            pictures.append(self.scene(name if at else None))
        assert changed(*pictures[:2]) > 0.003
        assert changed(*pictures[::2]) < 0.0005
        self.control("Pause").click()


def changed(a, b):
    return (np.abs(a - b).max(axis=2) > 24).mean()


@contextmanager
def opened(*arguments):
    command = [sys.executable, "-m", "simgym", *arguments, "--browser", "--port", "0"]
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("google-chrome")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL"})
    flags = [*FLAGS.split(), "enable-unsafe-swiftshader", "window-size=900,800"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            address = next(line for line in program.stdout if line.startswith("Open ")).split()[1]
            with webdriver.Chrome(options, service) as driver:
                driver.get(f"{address}/?fixedDpr=0.5")
                tab = Tab(driver)
                tab.until(tab.notes)
                yield tab
                events = (
                    json.loads(e["message"])["message"] for e in driver.get_log("performance")
                )
                asked = {e["params"].get("request", {}).get("url", "") for e in events}
                assert {url for url in asked if url.startswith("http")} == {
                    url for url in asked if url.startswith(address)
                }
                assert any(url.startswith(address) for url in asked)
                assert driver.title != "run"
            program.send_signal(signal.SIGINT)
            assert program.wait(20) == 0
        finally:
            program.kill()


def test_the_humanoid_is_watched_delayed_steered_and_pushed(walk_bvh):
    Path(f"{MARKUP}.bvh").write_text(walk_bvh)
    with opened("play", "humanoid", "env.motions=[walk, .]") as tab:
        tab.moves_and_scrubs_back("humanoid", 60)
        tab.ending("success")

        tab.control("Pause").click()
        before = tab.scene()
        seconds = float(tab.note("Time").split()[0])
        tab.click("Step")
        tab.until(lambda: tab.note("Time") == f"{seconds + 0.02:.2f} s" or seconds >= 6)
        drag = ActionChains(tab.driver)
        drag.w3c_actions.pointer_action.move_to_location(300, 100)
        drag.click_and_hold().move_by_offset(80, 10).move_by_offset(80, 10).release().perform()
        assert changed(before, tab.scene()) > 0.01
        tab.control("Pause").click()

        tab.control("Case").click()
        tab.driver.find_element("xpath", "//*[@role='option'][contains(., '<img')]").click()
        tab.until(lambda: tab.note("Motion").startswith(MARKUP))
        tab.type("latency, ms", 400)
        tab.ending("failed")
        tab.type("latency, ms", 0)

        tab.control("Steer").click()
        tab.type("left", 0.3)
        tab.until(lambda: float(tab.note("Place").split()[4]) > 1)
        ending = tab.note("Last ending")
        tab.type("m/s", 3)
        tab.click("Push away from me")
        tab.until(lambda: tab.note("Last ending") != ending)
        tab.ending("failed")


def test_the_arm_carries_out_what_is_typed_until_it_is_blinded():
    with opened("play", "arm", "--env", "simgym/ArmPick-v0") as tab:
        tab.moves_and_scrubs_back("arm", 30)
        given = tab.note("Instruction")
        tab.type("Instruction", MARKUP)
        tab.until(lambda: tab.note("Instruction") == MARKUP)
        tab.type("Instruction", "put the purple cube in the white bin")
        tab.until(lambda: tab.note("Refused"))
        other = next(one for one in tab.note("Objects").split(", ") if one.split()[0] not in given)
        tab.type("Instruction", text := f"put the {other} in the black bin")
        tab.until(lambda: tab.note("Instruction") == text)
        tab.ending("success")
        tab.scene("arm-typed")
        tab.type("occlusion", 1)
        tab.type("camera_shift", 1)
        tab.ending("failed")


def test_the_planner_shows_its_plan_and_fails_with_bent_steering():
    with opened("play", "drive") as tab:
        tab.moves_and_scrubs_back("driving", 60)
        tab.until(lambda: tab.note("the policy sees") and tab.note("and explains"))
        red, green, blue = tab.scene().T
        assert ((red > green + 60) & (blue > green + 20)).sum() > 20
        tab.type("steering_bias", 1)
        tab.type("action_delay", 1)
        tab.ending("failed")


def test_another_librarys_env_and_a_retargeted_clip_are_shown(walk_bvh):
    with opened("play", "random", "--env", "Ant-v5", "env.add_cameras={image: track}") as tab:
        tab.moves_and_scrubs_back("ant", 8)
    Path("walk.bvh").write_text(walk_bvh)
    with opened("retarget", "walk.bvh", "--out", "clips") as tab:
        tab.moves_and_scrubs_back("retarget", 60)
