import pytest

from conversations.context import has_secret, mask

# Built from parts, so that secret scanners leave this file alone.
ANTHROPIC_KEY = "sk-ant-" + "api03-Zx81kQ_v7TT0aa9"
GITHUB_TOKEN = "ghp_" + "a1B2" * 9
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKCAQEA7bq98\nAbC=\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("My password is {}.", "hunter2"),
        ("my password is {}", "swordfish"),
        ("my password is {} and I can't log in", "Tr0ub4dor&3"),
        ("The password for the admin account is {}, thanks", "S3cret!x"),
        ("I changed my password to {} yesterday", "Blue-Fish-77"),
        ("Log in with password {} please", "p@ssw0rd"),
        ("{} is my password", "hunter2"),
        ('The wifi password is "{}".', "open sesame now"),
        ("**Password:** {}", "hunter2!"),
        ('{{"password": "{}", "user": "customer-17"}}', "letmein"),
        ("DB_PASSWORD={}", "xK9mP2"),
        ("My passphrase is {}.", "blue horse battery staple"),
        ("My PIN is {}.", "4821"),
        ("cvv {}", "123"),
        ("Use {} for now", ANTHROPIC_KEY),
        ("export T={}", GITHUB_TOKEN),
        ("Here: {}", JWT),
        ("Authorization: Bearer {}", "9f8e7d6c5b4a3210"),
        ("the api key is {}", "9f8e7d6c5b4a3210"),
        ("aws_secret_access_key = {}", "wJalrXUtnFEMI/K7MDENG/bPxRfi"),
        ("postgres://app:{}@db.example.com/shop", "s3cr@t"),
        ("Key:\n{}\nDoes it work?", PEM),
        ("Charge {} please", "4242 4242 4242 4242"),
        ("It is {}.", "378282246310005"),
        ("My card number is {}", "1234-5678-9012-3456"),
        ("For order 48213 use card {}", "4111111111111111"),
        ("我的密码是{}，请帮我登录", "abc12345"),
        ("密码：{}", "qwerty"),
        ("我把密码改成了{}。", "Xy!20240"),
        ("登录密码{}忘了改", "88886666"),
        ("口令是“{}”", "芝麻开门"),
        ("我的密钥是{}请保存", ANTHROPIC_KEY),
        ("银行卡号{}，谢谢", "6222021234567890123"),
        ("验证码是 {}", "482913"),
    ],
)
def test_a_secret_is_masked_and_the_words_around_it_stay(template, secret):
    text = template.format(secret)
    assert has_secret(text)
    assert mask(text) == template.format("[secret]")
    assert not has_secret(mask(text))


@pytest.mark.parametrize(
    "text",
    [
        "My order number is 48213.",
        "Order number 4111111111111111 has not come.",
        "订单号是4111111111111111",
        "Tracking: 4242 4242 4242 4242",
        "The timestamp was 1735689600000.",
        "I forgot my password. Order 48213 is late.",
        "My password is wrong.",
        "My password is not working",
        "The password is sent by mail.",
        "A password is 12 characters long.",
        "Use the password reset link.",
        "The token budget is 12000.",
        "The secret is patience.",
        "Pay with credit_card_4421486, ending in 7447.",
        "My boarding pass is AB1234.",
        "我忘记密码了，订单号是48213",
        "密码是什么？",
        "See https://example.com:8080/a@b",
        "task-management-system-overview",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert not has_secret(text)
    assert mask(text) == text
