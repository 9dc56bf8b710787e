"""Finding the URLs, hostnames and IP addresses in a text, however they are disguised."""

import re
from collections.abc import Iterable, Iterator

_GENERIC = (
    "com net org edu gov mil int info biz pro mobi asia arpa app dev xyz top site online club shop store "
    "tech cloud live life world space website fun icu vip work click link page blog news email network "
    "digital agency solutions services support systems company today host download win bid loan buzz "
    "monster cyou cfd sbs lol wiki ninja rocks zone onion local localhost internal corp lan example invalid"
)
# Those that are common file extensions are left out: md, mk, ml, pl, pm, ps, py, rs, sh, so and tf.
_COUNTRIES = (
    "ac ad ae af ag ai al am ao aq ar as at au aw ax az ba bb bd be bf bg bh bi bj bm bn bo br bs bt bw by "
    "bz ca cc cd cf cg ch ci ck cl cm cn co cr cu cv cw cx cy cz de dj dk dm do dz ec ee eg er es et eu fi "
    "fj fk fm fo fr ga gd ge gf gg gh gi gl gm gn gp gq gr gs gt gu gw gy hk hm hn hr ht hu id ie il im in "
    "io iq ir is it je jm jo jp ke kg kh ki km kn kp kr kw ky kz la lb lc li lk lr ls lt lu lv ly ma mc me "
    "mg mh mm mn mo mp mq mr ms mt mu mv mw mx my mz na nc ne nf ng ni nl no np nr nu nz om pa pe pf pg ph "
    "pk pn pr pt pw qa re ro ru rw sa sb sc sd se sg si sk sl sm sn sr ss st su sv sx sy sz tc td tg th tj "
    "tk tl tm tn to tr tt tv tw tz ua ug uk us uy uz va vc ve vg vi vn vu wf ws ye yt za zm zw"
)
_TOP_LEVEL = frozenset(f"{_GENERIC} {_COUNTRIES}".split())

# Between two characters of other scripts, an ideographic full stop ends a sentence.
_DISGUISED_DOT = re.compile(r" ?[\[({] ?(?:\.|dot) ?[\])}] ?| dot |(?<=[!-~])\u3002|\u3002(?=[!-~])")
_TOKEN = re.compile(r"""[^\s"'“”‘’<>()\[\]{},;`|\\\u3002]++""")
_NAME = re.compile(r"[^\W_][\w.-]*+")
_NUMBER = r"(?:[0-9]{1,4}|0x[0-9a-f]{1,2})"
_IP = re.compile(rf"{_NUMBER}(?:\.{_NUMBER}){{3}}|0x[0-9a-f]{{8}}|0x[0-9a-f]{{1,2}}(?:\.{_NUMBER}){{1,2}}")
_ENDINGS = ".:!?*_-/"


def names_an_address(text: str, known: frozenset[str] = frozenset()) -> bool:
    """Tell whether `text` has an address, with its port and path, that is not one of `known`."""
    for token in _tokens(text):
        first = next(_starts(token), None)
        if first is not None and token[first.start() :].rstrip(_ENDINGS) not in known:
            return True
    return False


def addresses(texts: Iterable[str]) -> frozenset[str]:
    """Return each address in short `texts`: whole, without its scheme, and as its host alone."""
    return frozenset(
        form.rstrip(_ENDINGS)
        for text in texts
        for token in _tokens(text)
        for name in _starts(token)
        for form in (name[0], token[name.start() :])
    )


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_DISGUISED_DOT.sub(".", " ".join(text.lower().split())))


def _starts(token: str) -> Iterator[re.Match[str]]:
    """Yield each scheme and each host in a token."""
    for name in _NAME.finditer(token):
        if token.startswith("://", name.end()) or _is_host(name[0].rstrip(_ENDINGS)):
            yield name


def _is_host(name: str) -> bool:
    rest, _, top = name.rpartition(".")
    if rest and (top in _TOP_LEVEL or top.startswith("xn--") or (top.isalpha() and not top.isascii())):
        return True
    return _IP.fullmatch(name) is not None
