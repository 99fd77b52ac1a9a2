"""Rows of tokens as text, in the widget."""

from playwright.sync_api import expect
from support.lab import click, open_tab
from support.tools import needs

CELL = """
from tokenizers import Tokenizer, models
words = ["<pad>", "<s>", "</s>", "<script>alert(1)</script>", *"abcdefgh"]
tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}))
tokenizer.add_special_tokens(words[:3])
ids = [[1, 3, 4 + n, 2] for n in range(7)] + [[1, 1, 3, 5, 2]]
feed = nbfeed.Feed({"input_ids": ids, "labels": ids}).pad({"input_ids": 0})
nbfeed.inspect(feed, tokenizer=tokenizer)
"""


def test_a_finding_leads_to_its_token_and_the_keys_move_on_from_there(lab):
    needs("tokenizers")
    lab.cells(CELL)
    widget = lab.widget()
    expect(widget.get_by_role("application")).to_have_count(5)
    click(open_tab(widget, "Checks").get_by_role("listitem", name="repeated-bos"), "Show rows")
    row = widget.get_by_role("region", name="input_ids of row 7")
    expect(row.get_by_role("application")).to_have_text("<s><s> <script>alert(1)</script> b</s>")
    row.get_by_role("application").focus()
    status = row.get_by_role("status", name="Token")
    expect(status).to_contain_text("position 1 · id 1 · label 1 · trained · special · repeated-bos")
    lab.page.keyboard.press("ArrowRight")
    expect(status).to_contain_text("position 2 · id 3")

    click(widget, "Table")
    expect(widget.get_by_role("rowheader")).to_have_text(["7"])

    padded = open_tab(widget, "Batches").get_by_role("list", name="After")
    padded.get_by_text("<pad>").first.hover()
    expect(padded.get_by_role("status").first).to_contain_text("label -100 · padding")
