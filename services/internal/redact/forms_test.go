package redact

// printed holds the ways in which programs print a password as they die. The password is between « and ».
var printed = []string{
	// Connection strings.
	`failed to connect to host=db port=5432 user=app password=«hunter2» dbname=shop: connection refused`,
	`conninfo "host=db password='«two words»' sslmode=disable"`,
	`No suitable driver found for jdbc:postgresql://db:5432/shop?user=app&password=«hunter2»&ssl=true`,
	`jdbc:sqlserver://db:1433;user=sa;password=«Hunter2!»;encrypt=true`,
	`Server=db,1433;User Id=sa;Password=«two words»;Encrypt=True`, `Driver={ODBC Driver 18};Uid=sa;Pwd={«a;b c»};Server=db`,
	`jdbc:oracle:thin:scott/«tiger»@db:1521/orcl`, `+ sqlplus -s scott/«tiger»@orcl`, `ORA-12541: scott/«tiger9»@//db:1521/orcl`,
	`mongodb+srv://app:«hunter2»@cluster0.example.net/shop`, `cache:6379,password=«hunter2»,ssl=True`,
	`dial app:«hunter2»@db:5432/shop: refused`, `invalid DSN app:«hunter2»@/shop`, `app:«hunter2»@(db:3306)/shop`,
	`parse "postgres://app:«hun ter#2»@db:5432/shop": net/url: invalid userinfo`,
	`parse "postgres://app:«hunt»": invalid port ":«hunt»" after host`, `ValueError: Port could not be cast to integer value as '«hunt»'`,
	`url=postgres:\/\/app:«hunter2»@db\/shop`, `next=postgres%3A%2F%2Fapp%3A«hunter2»%40db`, `body user%3Dapp%26password%3D«hunter2»`,
	`+ echo db:5432:shop:app:«hunter»`, `machine git.example.com login app password «hunter»`,
	`Endpoint=sb://bus.example.net/;SharedAccessKeyName=root;SharedAccessKey=«abc+/=»`,
	`PlainLoginModule required username="shop" password="«hunter3»";`,

	// Stack frames and source lines.
	`#0 /app/src/Db.php(22): PDO->__construct('mysql:host=orde...', 'shop', '«fake-hunter2»')`,
	`#0 /app/db.php(3): mysqli_connect('orders-db', 'shop', '«hunter»', 'orders', 3306)`,
	`#1 /app/Db.php(9): mysqli->real_connect('db1.prod', 'shop', '«it's me»', 'orders')`,
	`#2 /app/vendor/Connector.php(46): Illuminate\Database\Connector->createPdoConnection('pgsql:host=db;d...', 'shop', '«averylongpasswo...»', Array)`,
	`#0 /app/cache.php(7): Redis->auth('«hunter2»')`, `#3 [internal function]: App\Mail::open('smtp.example.com', '«Hunter2!»')`,
	`#0 /app/ldap.php(4): ldap_bind(Object(LDAP\Connection), 'cn=admin', '«hunter»')`,
	`    server.login("app@example.com", "«hunter»")`, `    requests.get(url, auth=("app", "«hunter»"))`,
	`    pika.PlainCredentials('app', '«hunter»')`, `    conn = pymysql.connect("db", "app", "«hunter»", "shop")`,
	`    psycopg2.connect(host="db", password="«hunter»", port=5432)`, `DriverManager.getConnection("jdbc:h2:mem", "sa", "«hunter»")`,
	`config.setPassword("«hunter»");`, `new NetworkCredential("app", "«hunter»")`, `        password = b'«hunter»'`,
	`os.environ['DB_PASSWORD'] = '«hunter»'`,

	// Lists of arguments.
	`Command '['redis-cli', '-h', 'cache', '-a', '«hunter»', 'ping']' returned non-zero exit status 1.`,
	`Command '['pg_dump', '--password', '«two words»', 'shop']' died`, `Command '['mysql', '-uroot', '-p«hunter»']' failed`,
	`spawnargs: [ '--token', '«hunter»', '--port', '80' ]`, `Cannot run [java, -jar, app.jar, --db-password, «hunter», --port, 80]`,
	`args=[redis-cli -a «hunter»] exit 1`, `os.Args: []string{"app", "-password", "«hunter»"}`,
	`{"level":"fatal","args":["app","--password","«hunter»","--port","80"]}`, `{"argv":["redis-cli","-a","«hunter»"],"exit":1}`,
	`{"argv":["mysql","-p«hunter»"]}`, `Error: Command failed: mongosh --host db -u app -p «hunter» --eval 1`,

	// Shell traces.
	`+ redis-cli -h cache -p 6379 -a «hunter» ping`, `+ redis-cli -a '«two words»' ping`, `+ mysqldump -h db -P 3306 -p'«two words»' shop`,
	`+ sshpass -p «hunter» ssh -p 2222 host`, `+ docker login -u app -p «hunter» registry.example.com`, `+ sqlcmd -S db -U sa -P «hunter»`,
	`+ ldapsearch -x -D cn=admin -w «hunter»`, `+ curl --user=app:«hunter» https://api`, `+ curl -uapp:«hunter» -H 'X-Api-Key: «abc123»' https://api`,
	`+ rabbitmqctl add_user app «hunter»`, `+ htpasswd -bc /etc/users app «hunter»`, `+ mc alias set store http://minio:9000 app «hunter»`,
	`+ etcdctl --user root:«hunter» get /`, `+ smbclient //files/x -U app%«hunter»`, `+ keytool -list -storepass «hunter» -keystore a.jks`,
	`+ openssl pkcs12 -in a.p12 -passin pass:«hunter»`, `+ echo «hunter» | docker login --password-stdin`, `echo 'root:«hunter»' | chpasswd`,
	`+ aws configure set aws_secret_access_key «wJalrXUtnFEMI7K7MDENG»`, `app --auth «hunter2» --port 80`, `+ PGPASSWORD=«hunter» psql -h db`,
	"+ DB_PASSWORD=«hunter2»\n+ '[' -z «hunter2» ']'\n+ exec app", `declare -x DB_PW="«hunter»"`,

	// Statements.
	`STATEMENT:  CREATE ROLE app WITH LOGIN PASSWORD '«hunter»';`, `ALTER USER app WITH ENCRYPTED PASSWORD '«hunter»' VALID UNTIL 'infinity'`,
	`near 'CREATE USER 'app'@'%' IDENTIFIED BY '«hunter»' at line 1`, `ALTER USER app IDENTIFIED WITH mysql_native_password BY '«it''s»';`,
	`CREATE USER app IDENTIFIED BY «hunter»;`, `SET PASSWORD FOR 'app'@'%' = '«hunter»';`, `CREATE LOGIN app WITH PASSWORD = N'«hunter»'`,
	`CHANGE MASTER TO MASTER_HOST='db', MASTER_PASSWORD='«hunter»';`, `INSERT INTO users (name, password) VALUES («'app', 'hunter'») failed`,
	"[SQL: UPDATE users SET password=%s WHERE id=%s]\n[parameters: «('hunter', 7)»]", `DETAIL:  Key (api_key)=(«abc») already exists.`,
	`db.createUser({user: "app", pwd: "«hunter»"})`, `error running AUTH default «hunter2»: WRONGPASS`,
	"ReplyError: WRONGPASS\n  command: { name: 'auth', args: [ 'app', '«hunter»' ] }", `>>> 'requirepass "«hunter»" extra'`, "masterauth «hunter»\nport 6379",

	// Dumps of settings.
	`{:host=>"db", :password=>"«hunter»"}`, `#<Config @host="db", @password="«hunter»">`, "    [password] => «hunter»\n    [port] => 3306",
	"  [\"password\"]=>\n  string(6) \"«hunter»\"", `Config { host: "db", password: Some("«hunter»") }`, `main.Config{Host:"db", DBPass:"«hunter»"}`,
	` Password: (string) (len=6) "«hunter»",`, `[{host,"db"},{password,<<"«hunter»">>}]`, `[hostname: "db", password: ~c"«hunter»"]`,
	`dict_items([('host', 'db'), ('password', '«hunter»')])`, `Map(host -> db, password -> «hunter»)`, `DbConfig(url=db, password=«hunter», pool=5)`,
	`{"name":"DB_PASSWORD","value":"«hunter»"}`, "- name: DB_PASSWORD\n  value: «hunter»\n- name: PORT\n  value: 80", `EnvVar{Name:API_TOKEN,Value:«hunter»,ValueFrom:nil,}`,
	`<add key="DbPassword" value="«hunter»" />`, `<property name="connection.password">«hunter»</property>`, `<wsse:Password>«hunter»</wsse:Password>`,
	`| db.password | «hunter2» |`, `DB_PASSWORD     «hunter2»`, `STRIPE_KEY=«abc123def»`, `DB_PASSWORD_B64=«aHVudGVy»`, `password2=«hunter»`, `REDIS_AUTH=«hunter2»`,
	"    Property: spring.datasource.password\n    Value: \"«hunter»\"\n    Reason: too short",
	"db_password\n  String should have at least 8 characters [type=string_too_short, input_value='«hunter»', input_type=str]",
	`[type=missing, input_value={'db_password': '«fake-hunter2»', 'region': 'north'}, input_type=dict]`,

	`User ID=sa;Password=«it's»;`, `+ export 'DB_PASSWORD=«two words»'`, `+ DB_PASSWORD=$'«hunter\n»'`, `password = """«hunter»"""`, "db:\n  password:\n    «hunter»\n  port: 5432",
	`password....................«hunter2»`, `invalid value "«hunter»" for flag -db-password: parse error`, `ACL SETUSER app on >«hunter» ~*`, `nats://«hunter2»@nats:4222`,
	`envconfig.Process: assigning DB_PASSWORD to Pass: converting '«hunter»' to type int`, `#0 /wp/load.php(1): wpdb->__construct('wp', '«hunter»', '«blog»', 'db')`,

	// What drivers and tools say of an address or a setting that they cannot use.
	`java.net.URISyntaxException: Illegal character in authority at index 7: amqp://app:«hun ter2»@mq:5672/shop`,
	`Could not parse SQLAlchemy URL from string 'postgresql//app:«hunter2»@db/shop'`, `URI::InvalidURIError: bad URI(is not URI?): "redis://:«hun ter»@cache:6379/0"`,
	`TypeError: Invalid URL, input: 'postgres://app:«hun#ter»@db:5432/shop'`, `cannot parse ` + "`postgres://app:«hunt@er2»@db/shop`", `smtp://app@example.com:«hunter2»@mail:587`,
	`ValueError: invalid literal for int() with base 10: '«hunter2»@db:5432'`, `java.lang.NumberFormatException: For input string: "«hunter2»@db"`,
	`could not translate host name "«ter2»@db" to address`, `getaddrinfo ENOTFOUND «ter2»@db`, `dial tcp: lookup app:«hunter2»@cache: no such host`,
	`dial tcp: address app:«hunter2»@cache:6379: too many colons in address`, `jdbc:mysql://address=(host=db)(user=app)(password=«hunter»)`,
	`DBI connect('dbname=shop;host=db','app','«hunter»') failed`, `jdbc:db2://db:50000/shop:user=app;password=«hunter»;`, `sqlserver://sa:«Hunter2!»@db?database=shop`,
	`DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=«abc+/==»;EndpointSuffix=core.windows.net`, `https://«0123456789abcdef0123456789abcdef»@sentry.example.com/7`,
	`Error creating bean with name 'db': Could not resolve placeholder 'DB_HOST' in value "mysql://app:«hunter»@${DB_HOST}"`,
	`Failed to bind properties under 'db.password' to int: Property: db.password Value: "«hunter»"`,
	`DEBUG com.zaxxer.hikari.HikariConfig - dataSourceProperties............{user=app, password=«hunter»}`, `sasl.jaas.config = ScramLoginModule required username='app' password='«hunter»';`,
	"yaml: line 3: found character that cannot start any token\n  3 |   password: «@hunter2»", `  12 | db_password = "«hunter»`, `config.py:12: DB_PASS = '«hunter»'`,
	`  -> 12 password: «hunter2»`, `export: ` + "`DB-PASSWORD=«hunter2»': not a valid identifier",
	`Unrecognized option: -Djavax.net.ssl.keyStorePassword=«changeit»`, `Picked up JAVA_TOOL_OPTIONS: -Xmx1g -Ddb.pwd=«hunter» -Dport=80`,
	`mysqld: [ERROR] unknown variable 'root-password=«hunter»'`, `error: unrecognized arguments: --db-pass «hunter»`, `redis-server --requirepass «hunter» --port 6379`,
	`*** FATAL CONFIG FILE ERROR *** >>> 'user app on >«hunter2» ~*'`, `+ wget --http-password=«hunter» http://files`, `+ kubectl create secret generic db --from-literal=password=«hunter»`,
	`+ influx -username app -password «hunter»`, `+ clickhouse-client --password «hunter»`, `+ mysqladmin -u root password «hunter2»`, `+ lftp -u app,«hunter» files`,
	`+ redis-cli CONFIG SET requirepass «hunter»`, `+ kcadm.sh config credentials --user admin --password «hunter»`, `+ 7z x -p«hunter2» a.7z`, `+ zip -P «hunter» a.zip a`,
	`+ psql 'host=db password=«hunter»'`, `+ isql -U sa -P «hunter»`, `+ grafana-cli admin reset-admin-password «hunter»`, `+ amqp-declare-queue --url=amqp://app:«hunter»@mq`,

	// Values that a runtime shows beside a frame or in an error's fields.
	`    conn = connect(host='db', user='app', passwd='«hunter»', db='shop')`, `│ │ password = '«hunter»'   │ │`, `Settings(db_password=SecretStr('«hunter»'), port=80)`,
	`  config: { user: 'app', password: '«hunter»', port: 5432 }, auth: 'app:«hunter»'`, `  _header: 'GET / HTTP/1.1\r\nAuthorization: Basic «YTpi»\r\nHost: api'`,
	`main.Config{Addr:db:5432 User:app Password:«hunter» Pool:5}`, `&{Host:db Pass:«hunter» Port:5432}`, `#{host => "db",password => "«hunter»"}`, `#{password => <<"«hunter»">>}`,
	`{amqp_params_network,<<"app">>,<<"«hunter»">>,<<"/">>,"mq",5672}`,
	`ActiveRecord::ConnectionNotEstablished {"adapter"=>"postgresql", "password"=>"«hunter»"}`, `DbOptions { Host = db, Password = «hunter», Port = 5432 }`,
	`array (\n  'password' => '«hunter»',`, `s:8:"password";s:6:"«hunter»";`, `UsernamePasswordCredentials[app:«hunter2»]`, `BasicAuth(login='app', password='«hunter»', encoding='latin1')`,
	`{"msg":"bad config","config":"{\"password\":\"«hunter»\"}"}`, `level=fatal msg="bad config" dsn="user=app password=«hunter» host=db"`,
	`Invalid credentials: app / «Hunter2!»`, `Login failed for user 'app', password '«hunter»'`, `Generated root password: «hunter»`,
	`GENERATED ROOT PASSWORD: «oo7Aeth2»`, `Using generated security password: «0b5e7c1a-1111-2222-3333-444455556666»`, `Root Token: «s.a8f3k2x9q1»`, `Unseal Key 1: «a8f3k2x9q1Zz»`,

	// Headers and sentences.
	`using credentials app:«hunter2»`, `Authorization: AWS4-HMAC-SHA256 «Credential=key/20260115», Signature=«0123456789abcdef0123456789abcdef»`,
	`> Proxy-Authorization: Basic «YTpi»`, `headers: { 'x-api-key': '«hunter»', host: 'api' }`, `http.Header{"X-Auth-Token":[]string{"«hunter»"}}`,
	`login failed for app with password "«hunter»"`, `cannot log in to db:5432 using password «hunter2».`, `the password is «Hunter2!»`, `invalid token «a8f3k2x9q1»`,
}

// errorText must come through whole.
var errorText = []string{
	`KeyError: 'DB_PASSWORD'`, `missing variables: DB_PASSWORD, API_KEY`, `required fields: ['password', 'username']`, `DB_PASSWORD is not set`,
	`password must be 12 characters`, `password authentication failed`, `token expired at 2026-01-15T10:30:00Z`, `secret "db-5f8g7h2k9m" not found`,
	`secret db-5f8g7h2k9m is missing`, `NOAUTH Authentication required.`, `ERR AUTH <password> called without any password configured`,
	`Warning: Using a password with '-a' or '-u' option on the command line interface may not be safe.`,
	`mysql: [Warning] Using a password on the command line interface can be insecure.`, `+ redis-cli -h cache -p 6379 ping`, `+ psql -h db -p 5432 -U app`,
	`+ mkdir -p /var/lib/mysql`, `+ chown mysql /data && mkdir -p /data/db`, `+ docker run -p 8080:80 app`, `+ mysql -u root -p shop`, `+ curl -u app https://api:8443/x`,
	`#0 /app/src/Db.php(22): PDO->__construct('mysql:host=orde...', 'shop', Object(SensitiveParameterValue))`,
	`#1 /app/index.php(9): require('/app/vendor/aut...')`, `#2 /app/a.php(3): Redis->connect('cache-01', 6379)`, `#3 /app/a.php(3): App\Router->get('orders')`,
	`   at Shop.Db.Login(String user, String password) in /src/Db.cs:line 22`, `	at com.shop.Auth.checkPassword(Auth.java:42)`,
	`main.connect({0xc000012345, 0x7}, {0xc000054321, 0x8})`, `  File "/app/token.py", line 12, in refresh`, `/app/auth/token.go:45 +0x1d`,
	`    value = get_password("orders")`, `    sock.connect(("orders-db", 5432))`, `Error: connect ECONNREFUSED 10.0.3.7:5432`,
	`dial tcp [fd00::1]:5432: connect: connection refused`, `git@github.com:shop/app.git`, `pulling app:1.2@sha256:0123456789abcdef`, `node:events:497`,
	`PASSWORD_FILE=/run/secrets/db TOKEN_TTL=3600 auth=basic cache_key=orders sort_key=created_at`, `password_encryption=scram-sha`,
	`proxy_pass http://orders-db1:8080;`, `INSERT INTO users (name, password) VALUES ($1, $2)`, `INSERT INTO orders (id, note) VALUES (7, 'late')`,
	"password:\n  file: /run/secrets/db", `Checking password... failed`, `no credentials for vault:8200`, `https://app@git.example.com/shop`,
	`MountVolume.SetUp failed for volume "tls" : references non-existent secret key: tls.crt`, `references non-existent secret key: db-pass2`,
	`couldn't find key DB_PASSWORD in Secret shop/db1-login`, `Access denied for user 'shop'@'10.0.3.9' (using password: YES)`,
	`invalid literal for int() with base 10: 'tcp://10.96.0.4:5432'`, `For input string: "tcp://10.96.0.4:5432"`, `lookup db-0.db on 10.96.0.10:53: no such host`,
	`see http://docs:8080 or write to ops@example.com`, `cannot clone ssh://git:22 as git@host`, `invalid literal for int() with base 10: 'eighty'`, `+ gzip -P a`,
	`cannot read key /etc/tls/tls2.key: permission denied`, `Failed to load class org.example.PasswordEncoder2`, `$this->password->check()`,
}
