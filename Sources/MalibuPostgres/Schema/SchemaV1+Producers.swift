extension SchemaV1 {
  /// SQL cannot apply IDNA. So `malibu.enqueue` takes an international host only if that is sure to accept it: short
  /// labels of common Latin, Greek, Cyrillic, Japanese, Chinese and Korean letters.
  private static let letter: String =
    #"[0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u012f\u0131\u0134-\u013e\u0141-\u0148\u014a-\u017e\u0218-\u021b"#
    + #"\u03ac-\u03ce\u0400-\u045f\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fa5\uac00-\ud7a3]"#

  /// What a caller's own transaction runs. It appends a row and notifies, and takes no lock that others wait for.
  ///
  /// Errors do not quote the arguments, since a URL or a header may hold a secret. The patterns are in dollar
  /// quotes, which mean the same under any `standard_conforming_strings`.
  static let producers: [String] = [
    """
    CREATE FUNCTION malibu.require(is_met boolean, problem text) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
      IF is_met IS NOT TRUE THEN RAISE invalid_parameter_value USING MESSAGE = 'malibu: ' || problem; END IF;
    END $$
    """,
    """
    CREATE FUNCTION malibu.append(queue text, head bytea, body bytea) RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN
      PERFORM malibu.require(octet_length(queue) BETWEEN 1 AND \(PostgresRequestStore.maxQueueLength),
        'the queue needs a name of 1 to \(PostgresRequestStore.maxQueueLength) bytes');
      INSERT INTO malibu.arrivals (queue, head, body) VALUES (queue, head, body);
      PERFORM pg_notify('malibu', queue);
      RETURN true;
    END $$
    """,
    #"""
    CREATE FUNCTION malibu.enqueue(
      queue text, method text, url text, body text DEFAULT NULL, lane text DEFAULT NULL, headers jsonb DEFAULT NULL,
      key text DEFAULT NULL, not_before timestamptz DEFAULT NULL, priority bigint DEFAULT NULL
    ) RETURNS text LANGUAGE plpgsql AS $body$
    DECLARE
      authority text := regexp_replace(substring(url FROM '^[^/]*//([^/?#]*)'), '^.*@', '');
      port text := substring(authority FROM ':([0-9]{1,5})$');
      host text := regexp_replace(authority, ':[0-9]{1,5}$', '');
      own_key text := key;
      field record;
    BEGIN
      method := upper(method COLLATE "C");
      PERFORM malibu.require(method IN ('POST', 'PUT', 'PATCH', 'DELETE', 'GET', 'HEAD', 'OPTIONS'),
        'the method must be POST, PUT, PATCH, DELETE, GET, HEAD or OPTIONS');
      PERFORM malibu.require(url ~* '^https?://', 'the URL must start with http:// or https://');
      PERFORM malibu.require(url !~ $p$[\x01-\x20\x7f]$p$, 'the URL has a space or a control character');
      PERFORM malibu.require(
        authority ~ $p$^(\[[0-9A-Fa-f:.]+\]|([-_0-9A-Za-z]|[^\x01-\x7f])([-_.0-9A-Za-z]|[^\x01-\x7f])*)(:[0-9]{1,5})?$$p$
          AND octet_length(host) <= 255 AND coalesce(port::integer, 1) BETWEEN 1 AND 65535,
        'the URL has no valid host and port');
      IF host ~ $p$[^\x01-\x7f]$p$ THEN
        PERFORM malibu.require(
          getdatabaseencoding() = 'UTF8' AND octet_length(host) <= 80 AND (
            SELECT bool_and(octet_length(label) <= 32 AND label ~ $p$^\#(letter)+(-\#(letter)+)*$$p$)
            FROM unnest(string_to_array(regexp_replace(host, '[.]$', ''), '.')) AS label),
          'the URL has an international host that is not valid, or has to be given in its xn-- form');
      END IF;
      IF authority LIKE '[%' THEN
        BEGIN
          PERFORM malibu.require(family(substring(authority FROM '[0-9A-Fa-f:.]+')::inet) = 6,
            'the URL has no valid host and port');
        EXCEPTION WHEN invalid_text_representation THEN
          PERFORM malibu.require(false, 'the URL has no valid host and port');
        END;
      END IF;
      PERFORM malibu.require(body IS NULL OR method NOT IN ('GET', 'HEAD'), 'a GET or HEAD cannot have a body');
      PERFORM malibu.require(coalesce(octet_length(body), 0) <= 64 << 20, 'the body is larger than 64 MiB');
      PERFORM malibu.require(not_before IS NULL OR isfinite(not_before), 'not_before is not a date');
      PERFORM malibu.require(headers IS NULL OR jsonb_typeof(headers) = 'object', 'headers must be a JSON object');
      FOR field IN SELECT * FROM jsonb_each(headers) AS f (name, value) LOOP
        PERFORM malibu.require(field.name ~ $p$^[-!#$%&'*+.^_`|~0-9A-Za-z]+$$p$, 'a header''s name is not valid');
        PERFORM malibu.require(
          jsonb_typeof(field.value) = 'string' AND field.value #>> '{}' !~ $p$[\x01-\x08\x0a-\x1f\x7f]$p$,
          format('the header %s must be a string with no control character', field.name));
        IF lower(field.name COLLATE "C") = 'idempotency-key' THEN
          own_key := coalesce(own_key, field.value #>> '{}');
          headers := headers - field.name;
        END IF;
      END LOOP;
      key := coalesce(own_key, gen_random_uuid()::text);
      PERFORM malibu.require(key ~ $p$^[^\x01-\x1f\x7f]+$$p$, 'the key is empty or has a control character');
      PERFORM malibu.append(queue, convert_to(json_build_object(
        'method', method, 'url', url, 'lane', lane, 'headers', headers, 'key', key, 'hasOwnKey', own_key IS NOT NULL,
        'notBefore', date_part('epoch', not_before), 'priority', priority)::text, 'UTF8'), convert_to(body, 'UTF8'));
      RETURN key;
    END $body$
    """#,
  ]
}
