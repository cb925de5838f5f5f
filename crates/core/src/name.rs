//! Which texts Kubernetes accepts as names. Only those may go into the path of a request.

/// An RFC 1123 label.
pub fn is_namespace(text: &str) -> bool {
    text.len() <= 63 && is_label(text)
}

/// An RFC 1123 subdomain, as HelmReleases, Deployments, Secrets and ServiceAccounts have.
pub fn is_object(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

/// For an object of any kind. RBAC's, for one, may also have capitals and colons.
pub fn is_path_segment(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c))
}

fn is_label(text: &str) -> bool {
    !text.is_empty()
        && text.trim_matches('-') == text
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

#[cfg(test)]
#[test]
fn each_check_is_wider_than_the_one_before() {
    for (text, expected) in [
        ("flux-system", [true, true, true]),
        ("0", [true, true, true]),
        (&"a".repeat(64), [false, true, true]),
        ("db.v2", [false, true, true]),
        (&"a".repeat(254), [false, false, true]),
        ("system:Basic-user", [false, false, true]),
        ("db-", [false, false, true]),
        ("a..b", [false, false, true]),
        ("", [false; 3]),
        ("..", [false; 3]),
        ("-n", [false; 3]),
        ("a/b", [false; 3]),
        ("a?watch", [false; 3]),
        ("db ", [false; 3]),
    ] {
        assert_eq!(
            [is_namespace, is_object, is_path_segment].map(|is| is(text)),
            expected,
            "{text}"
        );
    }
}
