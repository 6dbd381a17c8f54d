"""Grades generated replies under a CPU and a memory limit: `python -m tests.support.reply_fuzzer SEED COUNT`."""

import random
import resource
import sys

from workbench.config.schema import Task
from workbench.config.task_kinds import TASK_KINDS
from workbench.data.numbers import parse_gold_number
from workbench.grading.grader import Grader

CPU_LIMIT_SECONDS = 60
MEMORY_LIMIT_BYTES = 2 << 30
LONG_REPLY_LENGTH = 50_000
FRAGMENTS = [
    *"0123456789.,:;-+*/^_=(){}[]<>$%#!?'\"\\|` \n\t",
    *"ABaIxk½²√π×−٣万千二。는\0\ud83d\u0301İßª",
    *("\\boxed{", "\\frac{", "\\frac", "}{", "\\sqrt", "\\sqrt[3]{", "\\text{", "\\pi", "\\times", "^{", "**", "####"),
    *("The answer is ", "Answer: ", "Final answer", "<answer>", '{"answer": ', '{"a": ', "答案是", "\nQuestion:"),
    *(" or ", " and ", " not ", " so ", " because ", "Wait, no, it is ", "Actually, ", "yes", "no", "Mars", ". "),
    *(" million", " dozen", "twenty ", "one ", "hundred ", "1,000", " 000", "1/0", "e9", "9^9", "9" * 60),
]
EXPENSIVE_REPLIES = [
    "\\boxed{9^{9^{9^{9}}}}",
    "\\boxed{(((99^{49})^{49})^{49})^{49}}",
    "9" * 100_000,
    "\\boxed{1E999999999}",
    "\\boxed{\\binom{99999999}{9999999}}",
    "\\boxed{99999999!}",
    "\\boxed{\\sqrt{" + "7" * 80 + "}}",
    "\\boxed{" + "(" * 40 + "\\pi" + ")" * 40 + "}",
    '{"answer": ' + "[" * 50_000 + "]" * 50_000 + "}",
    '{"a": ' * 20_000 + "1" + "}" * 20_000,
    "\\boxed{" * 10_000 + "1" + "}" * 10_000,
]
REPEATED_UNITS = ["####9", "1,", "1 + ", " ", "\n ", "{", "$a", "\\frac{", "A ", "no ", "Answer: ", "**1** ", "one "]


def grade_with_every_task_kind(reply: str, *, is_truncated: bool = False) -> None:
    parse_gold_number(reply)
    for kind in TASK_KINDS:
        Grader(Task(kind=kind), ["yes"], ["yes", "no", "Mars"]).grade_text(reply, is_truncated=is_truncated)


def main(seed: int, reply_count: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    rng = random.Random(seed)
    replies = ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 20))) for _ in range(reply_count)]
    replies += EXPENSIVE_REPLIES
    # A parser that is quadratic in the reply length would exceed `CPU_LIMIT_SECONDS` on these replies.
    replies += [unit * (LONG_REPLY_LENGTH // len(unit)) for unit in REPEATED_UNITS]
    for reply in replies:
        try:
            grade_with_every_task_kind(reply, is_truncated=rng.random() < 0.2)
        except Exception as error:
            error.add_note(f"reply={reply[:200]!r}")
            raise
    print(len(replies))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
