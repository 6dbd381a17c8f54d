from workbench.report.charts import renderables
from workbench.report.formatting import TERMINAL_PALETTE
from workbench.stats.outcome_matrix import Outcome
from workbench.store.records.prediction import Call, Prediction


def test_long_reply_renders_parsed_answer_and_end_of_reply():
    reply = "First we add them. " * 20 + "So it is 105,000."
    prediction = Prediction(Outcome(0, 0, "answered", "105000", "392", 0), (Call((), (), reply),))
    answer_line, reply_line = renderables.render_answer(prediction, 50, TERMINAL_PALETTE, 2).plain.split("\n")
    assert answer_line == "✗ 105000  gold: 392"
    assert reply_line.endswith("So it is 105,000.")
    assert len(reply_line) <= 50
