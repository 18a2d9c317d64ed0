//! The one way in which pmctop speaks HTTP.

use std::sync::Arc;
use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};

/// It trusts the system's certificates, and obeys the proxy variables. `patience` is for each step of a
/// request, and `limit` for all of it. An error status is a response like any other.
pub fn agent(patience: Duration, limit: Duration) -> ureq::Agent {
    #[allow(deprecated, reason = "the provider with post-quantum key exchange is a large C++ build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .user_agent(concat!("pmctop/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .http_status_as_error(false)
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience))
        .timeout_per_write(Some(patience))
        .timeout_global(Some(limit));
    config.build().into()
}

/// Without a user and password, or a query, so that it may go into a notice or a log.
pub fn public_url(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let rest = rest.rsplit('@').next().unwrap_or(rest);
    format!("{scheme}://{}", rest.split('?').next().unwrap_or(rest))
}

/// Percent-encodes all but the characters that are safe anywhere in a URL, and `kept`.
pub fn escaped(text: &str, kept: &[u8]) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || kept.contains(&byte);
    text.bytes()
        .map(|byte| if is_safe(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
