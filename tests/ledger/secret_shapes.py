"""Ordinary shapes of secret. The values are made up here, so no scanner takes this for a leak."""

import random
import string

_random = random.Random(13)


def made_up(length, letters=string.ascii_letters + string.digits):
    return "".join(_random.choices(letters, k=length))


def hexadecimal(length):
    return made_up(length, "0123456789abcdef")


BODY, HEX, WORD, PLAIN = (
    "Zq7" + made_up(37),
    hexadecimal(32),
    "Wint3r-" + made_up(5),
    "correcthorse",
)
BASE64 = f"{made_up(20)}/{made_up(30)}+{made_up(34)}=="
KEY_LINES = [made_up(64), made_up(30) + "+/" + made_up(32), made_up(64), "Qx" + made_up(8) + "=="]
KEY = ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA " + "PRIVATE KEY-----"]

KEYS = [
    "\n".join(KEY),
    "\r\n".join(KEY),
    "\\n".join(KEY),
    " ".join(KEY),
    "\n".join(f"{n:6}→{line}" for n, line in enumerate(KEY, 8)),
    "\n".join(f"{n:6}\t{line}" for n, line in enumerate(KEY, 998)),
    "\n".join(f"deploy/id_rsa:{n}:{line}" for n, line in enumerate(KEY, 1)),
    "\n".join(f"2026-01-01T10:00:00Z INFO {line}" for line in KEY),
    "\n".join(f'    "{line}\\n" +' for line in KEY),
    "\n".join(f"\x1b[32m+{line}\x1b[m" for line in KEY),
    *("\n".join(sign + line for line in KEY) for sign in ("+", "-", "> ", "# ", "    ", "+  ")),
    "\n".join(KEY[1:]),
    "\n".join([KEY[0], "Proc-Type: 4,ENCRYPTED", f"DEK-Info: AES-128-CBC,{HEX}", "", *KEY[1:]]),
    "\n".join(KEY).replace("RSA", "PGP").replace("KEY-", "KEY BLOCK-"),
]

_PREFIXES = """sk-ant-api03- sk-proj- sk-or-v1- ghp_ ghs_ github_pat_ glpat- glrt- xoxb-12- xapp-1-
    sk_live_ rk_live_ whsec_ hf_ npm_ pypi-Ag gsk_ xai- pplx- r8_ ya29. GOCSPX- hvs. dckr_pat_
    dop_v1_ shpat_ lin_api_ ntn_ tskey-auth- PMAK- glsa_ dp.pt. ATATT3 nvapi- sbp_ tally_abc
    nfp_ vcp_ bkua_ squ_ csk- phx_ apify_api_ figd_ tfp_ wandb_v1_ CCIPAT_ SWMTKN-1- AQVN sl.u."""
_ISSUED = [
    "AKIA" + "QWERTY7UIOPASDF2",
    "IQoJb3JpZ2lu" + BASE64,
    "AIza" + BODY[:35],
    f"SG.{made_up(22)}.{made_up(43)}",
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    "dapi" + HEX,
    "SK" + HEX,
    "EAAB" + BODY * 4,
    HEX + "-us14",
    "abc8Q~" + made_up(34),
    "AGE-SECRET-KEY-1" + BODY.upper(),
    f"access-production-{HEX[:8]}-{HEX[8:12]}-{HEX[12:16]}-{HEX[16:20]}-{HEX[20:]}",
    *(prefix + BODY for prefix in _PREFIXES.split()),
]

_TEMPLATES = {
    BODY: """curl -H 'Authorization: Bearer {}'
        Authorization: {}
        Authorization: Token {}
        Authorization: SSWS {}
        authorization: ApiKey {}
        Proxy-Authorization: Negotiate {}
        Authorization: Custom-Scheme {}
        headers = {{"Authorization": "{}"}}
        Authorization: Digest username="bob", response="{}"
        Authorization: OAuth oauth_nonce="n", oauth_signature="{}"
        curl -H "X-Api-Key: {}"
        curl -H "PRIVATE-TOKEN: {}"
        Ocp-Apim-Subscription-Key: {}
        Cookie: theme=dark; session={}
        Set-Cookie: sid={}; Path=/
        curl -b 'sid={}' example.org
        STRIPE_KEY="{}"
        export MAPS_KEY='{}'
        MAPS_KEY = "{}"
        os.environ["SERVICE_KEY"] = "{}"
        const apiKey: string = "{}";
        'client_secret' => '{}',
        SECRET_KEY_BASE={}
        aws_secret_access_key = {}
        aws configure set aws_secret_access_key {}
        //registry.example.org/:_authToken={}
        npm config set //registry.example.org/:_authToken {}
        https://example.org/v1?key={}&q=1
        https://example.org/cb?access_token={}
        https://a.example.org/c?sv=2022&sig={}
        https://{}@example.org/r.git
        https://hooks.slack.com/services/{}
        https://discord.com/api/webhooks/123456789012345678/{}
        deploy --client-secret {}
        deploy --api-key={}
        echo {} | docker login -u me --password-stdin
        {{"auths": {{"r": {{"auth": "{}"}}}}}}
        {{\\"token\\": \\"{}\\"}}
        client-key-data: {}
        AZURE_DEVOPS_EXT_PAT={}
        HASH_SALT={}
        gh secret set DEPLOY --body {}
        Unseal Key 1: {}
        Your API key is {}.
        token            {}
        \x1b[1mTOKEN\x1b[0m=\x1b[32m{}\x1b[0m""",
    HEX: """DD_API_KEY={}
        TWILIO_AUTH_TOKEN: {}
        ALGOLIA_KEY="{}"
        https://b.example.org/o?X-Amz-Signature={}
        Authorization: AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature={}""",
    BASE64: """AWS_SESSION_TOKEN={}
        aws_session_token = {}
        "SessionToken": "{}",
        x-amz-security-token: {}
        AccountName=a;AccountKey={};EndpointSuffix=core.windows.net
        Endpoint=sb://a/;SharedAccessKeyName=b;SharedAccessKey={}
        PrivateKey = {}
        Authorization: Basic {}""",
    WORD: """password: {}
        spring.datasource.password={}
        <password>{}</password>
        <add key="ClearTextPassword" value="{}" />
        define('DB_PASSWORD', '{}');
        requests.get(url, auth=("bob", "{}"))
        The password is {}
        **Password:** {}
        java -Ddb.password={} -jar a.jar
        pass: "{}" """,
    PLAIN: """DB_PASSWORD={}
        DB_PASS={}
        MYSQL_PWD={} mysql
        PGPASSWORD={} psql
        SMTP_PASS="{}"
        ENV DB_PASSWORD {}
        password: {}
        password = {}
        {{"api_key": "{}"}}
        Server=db;Uid=sa;Pwd={};
        Server=db;User Id=sa;Password={};
        jdbc:postgresql://db/x?user=a&password={}&ssl=true
        postgres://app:{}@db/x
        redis://:{}@cache:6379
        smtp://bob@example.org:{}@mail.example.org
        login --password {}
        wget --http-password={} example.org
        mysql -u root -p{} shop
        mysqldump -h db -uroot -p'{}' shop
        sshpass -p {} ssh host
        docker login -u me -p {} example.org
        az login --service-principal -u me -p {}
        redis-cli -h cache -a {} ping
        mongosh -u me -p {}
        sqlcmd -S db -U sa -P {}
        ldapsearch -D cn=admin -w {}
        curl -s -u bob:{} example.org
        curl --user "bob:{}" example.org
        smbclient //h/s -U bob%{}
        openssl rsa -in a -passin pass:{}
        keytool -list -storepass {}
        unzip -P {} a.zip
        gpg --passphrase {} -d a
        htpasswd -b users bob {}
        echo '{}' | sudo -S ls
        sqlplus scott/{}@db
        machine example.org login bob password {}
        CREATE USER a IDENTIFIED BY '{}';
        ALTER ROLE a WITH PASSWORD '{}';
        db:5432:shop:bob:{}
        jdbc:oracle:thin:scott/{}@db:1521:x
        root:{}@tcp(db:3306)/shop
        redis-cli AUTH {}
        twine upload -u me -p {} dist/a.whl
        net use Z: /user:bob {}
        rabbitmqctl add_user bob {}
        mc alias set store http://store:9000 admin {}
        ConvertTo-SecureString "{}" -AsPlainText
        psk="{}"
        requirepass {}""",
}

SHAPES = [
    *((template, token) for token in _ISSUED for template in ("see {} here", "\x1b[32m{}\x1b[0m")),
    *(
        (template.strip(), secret)
        for secret, templates in _TEMPLATES.items()
        for template in templates.splitlines()
    ),
    ("next\\n{}", "sk-" + BODY),
    ("\\u001b[1;32m{}", "sk-" + BODY),
    ("\x1b(B{}", "sk-" + BODY),
    ("\x1b[38:5:2m\x1b[1G{}", "sk-" + BODY),
    ("use {} here", "s." + BODY[:24]),
    ("a%3D{}", "sk-" + BODY),
    ("https://api.telegram.org/bot123456789:{}/getMe", "AA" + made_up(33)),
    ("- name: DB_PASSWORD\n  value: {}", PLAIN),
    ("machine example.org\n  login bob\n  password {}\n", PLAIN),
    ("data:\n  url: {}\nkind: Secret", BODY),
    ("mysql -h db \\\n  -p{}", PLAIN),
    ("postgres://app:{}@db/x", "ab/cd+ef"),
    ("postgres://app:{}@db/x", "p@ss@word"),
    ("postgres://app:{}@db/x", "a#b?c&d"),
    ("postgres://u:{}@h/db", "pa$$w0rd99"),
    ('password="{}"', "Tr0ub4&dor3xyz"),
    ("DB_PASS='{}'", "a;b|c(d)e"),
    ('password: "{}"', "correct horse battery"),
    ("DB_PASSWORD={}", "s3cr$t-value99"),
    ("Cookie: theme=dark; session={}", "8f3a91c0"),
    ("-----BEGIN OPENSSH " + "PRIVATE KEY-----\n{}", BODY),
]
