"""The words that earlier code may hold although today's does not. They let its masked text be read again."""

import re

from jinja2.filters import FILTERS
from sqlglot.parser import Parser
from sqlglot.tokens import Tokenizer

_OF_SQL = "current double first following last nulls preceding precision rows unbounded within without zone"
_OF_JINJA = "elif endcall endfor endif endmacro endset false items loop macro none range return true"
_OF_DBT = "adapter config ephemeral env_var incremental is_incremental materialized name source target this unique_key"


def words_of_the_languages() -> list[str]:
    """The keywords and functions of SQL, Jinja and dbt."""
    phrases = (*Tokenizer.KEYWORDS, *Parser.FUNCTIONS, *FILTERS, _OF_SQL, _OF_JINJA, _OF_DBT)
    return re.findall(r"\w+", " ".join(phrases))
