"""Words that any mail may have, whatever it is about."""

from attnserve._text.tokenizer import token_keys

_MAX_CHARACTERS = 600

_FUNCTION_WORDS = """
a about after all also am an and any anybody anyone anything are as at be been before below but by
can could did do does don't for from get got had has have he her here here's him his i i'd i'll i'm
if in into is it it's its just know let may me might more my no not now of often on one only or our
out over own she should so some somebody someone than that the their them then there these they
think this those to unless up us was we well were what when which who why will with would you you're
your yours
"""
_COURTESIES = """
hi hiya hello hey dear greetings good morning afternoon evening day sir madam mr mrs ms team
everyone guys folks colleague colleagues support whom concern please pls kindly thanks thank thx
many much advance appreciated cheers regards kind warm best sincerely wishes hope doing sorry again
fine ok okay yes sure great
hallo guten tag morgen liebe lieber sehr geehrte damen herren zusammen bitte danke vielen dank grüße
bonjour bonsoir salut madame monsieur merci cordialement hola buenos buenas días tardes favor
gracias saludos olá oi bom boa dia tarde obrigado obrigada ciao buongiorno salve grazie saluti
hoi beste bedankt здравствуйте привет добрый день пожалуйста спасибо
您 你 好 们 各 位 早 上 下 午 谢 多 感 麻 烦 请 一 这 个 给 的 了 有 或 此
"""
_HANDING_OVER = """
re fw fwd fyi forward forwarded forwarding pass passing passed along send sending sent received
attached see look check handle take deal pick sort advise help assist follow following reply respond
answer request action attention review thoughts ideas moment chance time today asap urgent update
news discussed behalf customer client queue inbox mailbox desk service mind dealing looking looping
looped escalating escalate bumping right person people nobody answered believe seems belongs meant
need needful possible soon quick earlier
帮 忙 看 处 理 跟 进 查 收 转 发 见 回 复 尽 快 同 事 相 关 辛 苦 大 家 尊 敬 客 服 吧 吗
"""
_FORMS_AND_BANNERS = """
new message messages mail email enquiry inquiry submission submitted form contact website site web
via chat started transcript conversation ticket created notification automated visitor user caution
warning notice alert external outside organisation organization company sender senders source
originated came click open links link attachments attachment recognise recognize trust verify safe
content careful suspicious scanned confidential intended recipient recipients important privileged
legally information feedback portal filled left through details unknown known unexpected
条 新 消 息 留 言 来 自 网 站 邮 件 封 外 部 注 意 勿 点 击
链 接 打 开 附 该 警 告 谨 慎 表 单 反 馈 到
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_STOCK = frozenset(f"{_FUNCTION_WORDS} {_COURTESIES} {_HANDING_OVER} {_FORMS_AND_BANNERS}".split())


def opening_words(text: str) -> list[str]:
    """As they are looked up, and without numbers or signs."""
    opening = " ".join(text.split(maxsplit=_MAX_CHARACTERS))[:_MAX_CHARACTERS]
    return [key for key in token_keys(opening) if key[:1].isalpha()]


def count_words(text: str) -> tuple[int, int]:
    """In its opening: how many are stock words, and how many are other words."""
    words = opening_words(text)
    stock = sum(word in _STOCK for word in words)
    return stock, len(words) - stock
