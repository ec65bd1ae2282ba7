"""Passwords and PINs that are named in any of some forty languages.

No grammar is known. The words after the name are read in order, until one starts another subject.
"""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise

from conversations import patterns
from conversations.context.secrets.rule import INNER, JOINED, LAST, MASK, Span, is_word

NEAR = 200  # Characters
MOST_WORDS = 10
MOST_WORDS_UNLINKED = 3  # Between the name and a value, where no "is" or colon comes before the value.


def _words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


_PASSWORDS = _words("""
contraseña contrasena contrasenya passwort kennwort mot_de_passe senha palavra-passe parola_d'ordine
wachtwoord lösenord adgangskode kodeord passord salasana hasło haslo heslo jelszó jelszav lozink geslo
şifre sifre parolam parola_mea kata_sandi kata_laluan mật_khẩu mat_khau nenosiri
slaptažod parool lykilorð fjalëkalim wagwoord sandi_saya parole_ir
парола პაროლ գաղտնաբառ
пароль пароля паролем паролата лозинк κωδικός_πρόσβασης συνθηματικό
كلمة_المرور كلمة_السر كلمة_مرور كلمة_سر كلمه_المرور كلمه_السر الرقم_السري باسورد
رمز_عبور گذرواژه پسورد پاس_ورڈ
סיסמ पासवर्ड পাসওয়ার্ড கடவுச்சொல் รหัสผ่าน パスワード 비밀번호 패스워드
పాస్\u200cవర్డ్ పాస్వర్డ్ ಪಾಸ್\u200cವರ್ಡ್ പാസ്\u200cവേഡ് પાસવર્ડ ਪਾਸਵਰਡ
""")
# These have other meanings too, or name what is never a plain word.
_CODES = _words("""
clave mdp parola šifra шифра رمزم κωδικός 암호 비번 暗証番号
geheimzahl prüfnummer sicherheitscode cryptogramme code_secret pincode
código_de_seguridad código_de_segurança codice_di_sicurezza
codice_segreto código_secreto пин-код пинкод رمز_الأمان
api-schlüssel clé_api clé_d'api chave_api chave_de_api api-ключ токен apiキー api_키
""")
_ENGLISH = _words("password passcode pw pwd pin cvv cvc")  # Other languages borrow them.
HINTS = _PASSWORDS | _CODES | _words("pass pw pin cv")

NAME = re.compile(
    # A compound or a possessive may surround a long name, as in "Zugangspasswort" and "şifrem".
    rf"(?P<password>{'|'.join(sorted(_PASSWORDS, key=len, reverse=True))})[^\W\d_{JOINED}]{{0,5}}"
    rf"|(?<![a-z])(?:{'|'.join(_CODES)}|(?P<english>{'|'.join(_ENGLISH)}))(?![a-z])",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    rf"[\"'`“„«‘「] ?(?P<quoted>[^\"'`“”»’」\n]{{3,100}}?) ?[\"'`“”»’」](?![a-z])"
    rf"|(?P<mark>[:=：,，、،–—]|->|-(?= ))|(?P<end>[.!?;。！？؟।](?![{LAST}])|\n)"
    rf"|(?P<joined>[{JOINED}]+)|(?![(\[])(?:[^\W\d{JOINED}]{{1,4}}['’])?(?:[{INNER}]{{0,100}}[{LAST}])"
)
_IS = _words("""
: = ： - – — -> es era sería ist war lautet heißt est c'est était è é e' är er on jest je ise este
ir yra është е saya ay adalah ialah là ni это есть είναι هي هو היא הוא
""")
_IS_IN_ENGLISH = _words("is was it's")
_BECOMES = _words("a por auf zu en par para in naar till to na на إلى الى")
_JOINED_IS = re.compile("(?:[はがをも은는이가을를]|คือ|เป็น)$")
_AND = _words("and but so because y e pero und aber weil et mais mas ma en maar och men og ale ve dan и но و")
_OF = _words("for of to on at de del para für von vom zum zur pour du do da di della per voor van от для dla")
_ACCOUNT = re.compile(
    r"user|usu[aá]rio|nutzer|utilisateur|identifiant|utente|gebruiker|login|account|konto|cuenta|compte|conta\b"
    r"|mail|correo|name\b|nombre|логин|почт|аккаунт|kullanıcı|حساب|مستخدم|ユーザー|メール|아이디|이메일",
    re.IGNORECASE,
)
_OTHER_SUBJECT = re.compile(
    r"order|booking|reserv|ticket|invoice|case\b|error|erreur|fehler|fail|reset|link|polic|expir|length|hint"
    r"|number|n[uú]m[eé]ro|nummer|^id$|pedido|bestell|commande|ordine|zamówien|sipariş|заказ|номер|ошибк"
    r"|طلب|رقم|הזמנ|ऑर्डर|注文|番号|エラー|주문|번호|오류",
    re.IGNORECASE,
)
# What people say of a password, by its first letters.
_STATE = re.compile(
    r"in?[cv][oaá]|corre[ct]|v[aá]li[dt]|err[aoó]|fals|faux|fout|fel\b|feil|forkert|verkeerd|onjuist|salah|sbagli"
    r"|nie|ne[sp]|un[gbs]|ong[e]|не|mal[ao]?\b|mauvais|d[eé]bil|faible|frac|schwach|zwak|s[eé]gur|sicher|sicur"
    r"|expir|caduc|venc|scadut|abgelaufen|verlopen|blo[qck]|gesperrt|geblok|oubli|olvid|esquec|verge[st]|perd"
    r"|richtig|korrekt|gültig|bon\b|nuev|nov[ao]\b|neu\b|nouveau|nuov|secret|geheim|weg\b|leer\b|vide\b|vac"
    r"|obligat|obrigat|erforderlich|requis|ne[cs]es|important|wichtig|tempor|refus|recha|[cs]ourt|cort|curt|larg"
    r"|błęd|väär|yanlış|sai\b|خاطئ|خطأ|صحيح|منتهي|ضعيف|שגוי|λάθος",
    re.IGNORECASE,
)
_NO_SECRET = re.compile(
    r"\S+@\S+\.\w+|\w+://\S+|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{1,3}[-:.+]\S*|\d{1,2}[a-z]*"
)
_NAMED_AFTER = re.compile(
    rf"(?<!\S)(?P<value>[{INNER}]{{4,100}}) "
    r"(?:(?:es|ist|est|è|é|is|это|-) (?:\w{1,8} ){1,2}|(?:comme|como|als|come|som|jako|как) (?:\w{1,8} )?)$",
    re.IGNORECASE,
)


def spans(text: str, hints: Collection[str]) -> Iterator[Span]:
    """Searching for the few `hints` that the text holds is far quicker than searching for every name."""
    starts = patterns.finditer(re.compile("|".join(sorted(hints)), re.IGNORECASE), text)
    for name in filter(None, (NAME.match(text, each.start()) for each in starts)):
        yield from _after(name)
        before = name["password"] and _NAMED_AFTER.search(text, max(name.start() - NEAR, 0), name.start())
        if before and _is_code(before["value"]) and MASK not in before["value"]:
            yield before.span("value")


def _after(name: re.Match[str]) -> Iterator[Span]:
    said: list[str] = []
    has_found = False
    tokens = chain(_TOKEN.finditer(name.string, name.end(), name.end() + NEAR), [None])
    for token, following in islice(pairwise(tokens), MOST_WORDS):
        assert token
        word = token[0].lower()
        if word == "\n" and said[-1:] in ([":"], ["："]):
            continue
        if token["end"] or (MASK[1:-1] in word and not has_found):
            return
        if _is_value(name, said, token, following, has_found):
            has_found = True
            yield token.span("quoted" if token["quoted"] else 0)
        elif word == name[0].lower() or _changes_subject(word, said, has_found):
            return
        said.append(word)


def _changes_subject(word: str, said: list[str], has_found: bool) -> bool:
    """An account may be what the password is for. After a value, "and" may lead to the new one."""
    if _ACCOUNT.search(word) and (has_found or _OF.isdisjoint(said[:1])):
        return True
    return bool(_OTHER_SUBJECT.search(word) or (word in _AND and said and not has_found))


def _is_value(
    name: re.Match[str], said: list[str], token: re.Match[str], following: re.Match[str] | None, is_next: bool
) -> bool:
    """`said` is the words since the name. A value `is_next` if it comes after another, as a new one does."""
    value, last = token["quoted"] or token[0], said[-1] if said else ""
    if token["mark"] or token["joined"]:
        return False
    is_linked = last in _IS or bool(_JOINED_IS.search(last))
    is_mixed = _is_code(value) and not value.isdigit()
    if name["english"]:  # Its own rules miss only what stands far from the name.
        if name[0].lower().startswith("pass") and last in _IS_IN_ENGLISH:
            return is_mixed
        if last == "on" or not is_linked or len(said) > MOST_WORDS_UNLINKED:  # Finnish "on" is English too.
            return False
        if _is_code(value) or not last.isalpha():
            return _is_code(value)
    if is_next or not {",", "，", "、", "،"}.isdisjoint(said):
        return is_mixed and (is_linked or last in _BECOMES or len(said) == 1)
    if token["quoted"]:
        return is_linked or last in _BECOMES or not said
    if is_mixed and len(said) == 1 and following and following[0].lower() in _BECOMES:
        return True  # The old one, in "from this to that".
    if _is_code(value):
        is_near = len(said) <= MOST_WORDS_UNLINKED and _OF.isdisjoint(said)
        return is_linked or (is_mixed and (is_near or last in _BECOMES)) or (is_near and len(said) <= 1)
    ends_clause = following is None or following["end"] or following["mark"] or following["joined"]
    is_plain = len(value) >= 4 and is_word(value) and not _STATE.match(value)
    return bool(
        (name["password"] or name[0].lower() == "password")
        and is_linked
        and ends_clause
        and is_plain
        and len(said) <= MOST_WORDS_UNLINKED
    )


def _is_code(value: str) -> bool:
    return len(value) >= 3 and not is_word(value) and not _NO_SECRET.fullmatch(value)
