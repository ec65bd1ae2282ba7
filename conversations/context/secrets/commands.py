"""Passwords in shell commands and SQL. A short option counts only after a program that takes one there."""

import re

from conversations.context.secrets.rule import Rule, is_word, rule

_QUOTED = r"(?P<quote>[\"'])(?P<value>[^\n]{1,200}?)(?P=quote)"
_BARE = r"(?![\"'<$-])(?P<value>[^\s`\"]{0,200}[^\s`\"'.,;)，。])"
_LINE = r"(?:[^\n|;]|\\\n){0,200}?"
_LONG_OPTION = r"(?:[a-z]{1,20}-){0,2}(?:(?:store|key)?pass(?:word|wd|phrase)?|pwd?|token|secret|api-?key)"


def _argument(hints: str, before: str, *, is_sure: bool = True) -> tuple[Rule, Rule]:
    """Unless it `is_sure`, the words may be prose, as in "the --password option"."""
    return (
        rule(hints, before + _QUOTED, lambda match: not match["value"].startswith("$")),
        rule(hints, before + _BARE, bool if is_sure else _is_no_prose),
    )


def _is_no_prose(match: re.Match[str]) -> bool:
    if re.fullmatch(r"\d{2,5}:\d{2,5}", match["value"]):  # Docker's ports.
        return False
    after = match.string[match.end() : match.end() + 2]
    return not is_word(match["value"]) or after[:1] in ("", "\n", "`") or after == " -"


def _option(programs: str, option: str, *, is_sure: bool = True) -> tuple[Rule, Rule]:
    names = "|".join(programs.split())
    return _argument(programs, rf"\b(?:{names}){_LINE} (?-i:{option})", is_sure=is_sure)


RULES = (
    *_option("mysql mariadb 7z unrar", "-p"),
    *_argument("sshpass", r"\bsshpass (?:-v )?-p ?"),
    *_option("mysql mariadb mongo", "-p ", is_sure=False),
    *_argument("login", rf"\b(?:docker|podman|az|oc|cf|registry) login{_LINE} -p[ =]?", is_sure=False),
    *_option("redis-cli valkey-cli", "(?:-a|AUTH|auth) ", is_sure=False),
    *_option("useradd usermod", "-p ?", is_sure=False),
    *_argument("net", r"\bnet user \S{1,100} (?!/)", is_sure=False),
    # Whatever the program, beside a user's name it is no port unless it is a number.
    *_argument(
        "-u", r" (?:-u|--user(?:name)?)[ =]?\S{1,100} (?-i:-[pPW]) ?(?=\S{0,100}[a-z])", is_sure=False
    ),
    rule("pass", rf"\b(?:user(?:name)?|login):? \S{{1,100}} pass (?=\S{{0,100}}\d){_BARE}", _is_no_prose),
    *_option("sqlcmd ipmitool mosquitto_ zip unzip", "-P ?", is_sure=False),
    *_option("ssh-keygen", "-[NP] ", is_sure=False),
    *_argument("freerdp", rf"freerdp{_LINE} /p:"),
    *_argument("http", rf"\bhttps? (?:{_LINE} )?(?:-a|--auth)[ =][\"']?[^\s:]{{1,100}}:"),
    *_argument(
        "rabbitmqctl wpa_pass",
        r"\b(?:rabbitmqctl (?:add_user|change_password)|wpa_passphrase) (?:\"[^\"\n]{1,100}\"|\S{1,100}) ",
    ),
    *_option("ldap", "-w ?", is_sure=False),
    *_option("curl lftp smbclient", r"(?:-u|-U|--user|--proxy-user)[ =]?[\"']?[^\s:%,]{1,100}[:%,]"),
    *_option("htpasswd", r"-\w{0,4}b\w{0,4} (?:-\w )?\S{1,200} \S{1,100} ", is_sure=False),
    *_option("openssl", r"(?:-k |pass:)", is_sure=False),
    *_argument("--", rf"(?<!\S)--{_LONG_OPTION}="),
    *_argument(
        "-pass -pw -token -secret -api -storepass -keypass",
        rf"(?<!\S)--?{_LONG_OPTION} ",
        is_sure=False,
    ),
    *_argument("securestring", r"ConvertTo-SecureString (?:-String )?"),
    *_argument("requirepass", r"\brequirepass ", is_sure=False),
    *_argument("/user:", r"/user:\S{1,100} (?!/)", is_sure=False),
    rule("sqlplus", r"\bsqlplus (?:-\w )?\w{1,60}/(?P<value>[^\s@]{1,200})"),
    rule("identified", rf"\bidentified (?:with \w{{1,40}} )?by (?:password )?{_QUOTED}"),
    rule("pass", rf"(?:\b(?:with|encrypted|login) password |password\((?:\w{{1,20}}=)?){_QUOTED}"),
    rule(
        "sudo chpasswd -stdin",
        r"\becho [\"']?(?:\w{1,32}:)?(?!\$)(?P<value>[^\s\"']{3,200})[\"']? ?\| ?"
        rf"(?:sudo (?-i:-S)|(?:sudo )?chpasswd|{_LINE}-stdin)",
    ),
)
