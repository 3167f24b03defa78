"""The PTB tokeniser, called as pycocoevalcap calls it, but through a pipe and with checks."""

import re
import unicodedata
from collections.abc import Sequence

from pycocoevalcap.tokenizer.ptbtokenizer import PUNCTUATIONS, STANFORD_CORENLP_3_4_1_JAR

from panocap.data.words import space_out
from panocap.evaluation.java import jar, run_lines

# Whatever Java may take for the end of a line, and the separator of METEOR's fields.
_PROTOCOL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]|\|{3,}")


def tokenise(captions: Sequence[str]) -> list[str]:
    classpath = jar(f"tokenizer/{STANFORD_CORENLP_3_4_1_JAR}")
    arguments = ["-cp", classpath, "edu.stanford.nlp.process.PTBTokenizer"]
    lines = [space_out(_PROTOCOL.sub(" ", unicodedata.normalize("NFC", c))) for c in captions]
    answers = run_lines("The PTB tokeniser", [*arguments, "-preserveLines", "-lowerCase"], lines)
    return [
        " ".join(word for word in answer.rstrip().split(" ") if word not in PUNCTUATIONS)
        for answer in answers
    ]
