"""Drives a live automaton in a browser."""

import base64
import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from weightbook import nca


class Player:
    def __init__(self, tab):
        self.tab, self.root = tab, tab.locator(".nca-player")
        self.step = self.control("step")

    @classmethod
    def of(cls, read_offline, folder, markup):
        (folder / "player.html").write_text(f"<!doctype html><meta charset=utf-8>{markup}", "utf-8")
        return cls(read_offline(folder / "player.html"))

    def control(self, name):
        return self.root.get_by_label(name, exact=True)

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def seek(self, step):
        self.step.fill(str(step))
        self.step.blur()

    def picture(self, panel=-1):
        """(rows, columns, 3) colours, once every organism has reached the step."""
        expect(self.root).to_have_attribute("aria-busy", "false", timeout=180_000)
        url = self.root.locator("canvas").nth(panel).evaluate("canvas => canvas.toDataURL()")
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))[..., :3] / 255

    def shows(self, state, panel=-1):
        np.testing.assert_allclose(self.picture(panel), nca.picture(state), atol=0.01)
