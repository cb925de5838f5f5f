//! PEM, with errors that give the line and never quote the text, which may be a key.

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::pem::{Error, PemObject};

const BEGIN: &str = "-----BEGIN ";

/// Each block whose label ends in `kind`, with the line on which it begins.
pub fn blocks<T: PemObject>(text: &[u8], kind: &str) -> Result<Vec<(usize, T)>, String> {
    let text = String::from_utf8_lossy(text);
    let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let (mut blocks, mut next_line) = (Vec::new(), 1);
    for block in lines.chunk_by(|_, next| !next.starts_with(BEGIN)) {
        let line = next_line;
        next_line += block.len();
        if !block[0].starts_with(BEGIN) || !block[0].trim_end_matches('-').ends_with(kind) {
            continue;
        }
        if block.iter().take(2).any(|line| line.contains("ENCRYPTED ") || line.contains(",ENC")) {
            return Err(format!(
                "line {line}: the key is encrypted; decrypt it with `openssl pkey`"
            ));
        }
        let object = T::from_pem_slice(block.join("\n").as_bytes()).map_err(|error| {
            let cause = match error {
                Error::MissingSectionEnd { .. } => "has no END line; is the file cut short?",
                Error::Base64Decode(_) => "is not valid base64",
                _ => "has a BEGIN line that is damaged or of an unsupported kind",
            };
            format!("line {line}: the {} {cause}", kind.to_lowercase())
        })?;
        blocks.push((line, object));
    }
    if blocks.is_empty() {
        return Err(format!("there is no line `{BEGIN}{kind}-----`; it must be PEM, in UTF-8"));
    }
    Ok(blocks)
}

pub fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};

    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let plain = encode("CERTIFICATE", &[7; 100]) + &encode("CERTIFICATE", &[8; 48]);
        for text in [
            plain.clone(),
            plain.replace('\n', "\r\n"),
            plain.replace('\n', "  \n\n  "),
            format!("\u{feff}{plain}"),
            format!("---\n# a comment\n\n{}", plain.trim_end()),
        ] {
            let read = blocks::<CertificateDer>(text.as_bytes(), "CERTIFICATE").unwrap();
            let read = Vec::from_iter(read.iter().map(|(_, der)| der.to_vec()));
            assert_eq!(read, [vec![7; 100], vec![8; 48]], "{text:?}");
        }
    }

    #[test]
    fn a_damaged_key_is_placed_and_not_quoted() {
        for (text, expected) in [
            ("hunter2", "there is no line `-----BEGIN PRIVATE KEY-----`"),
            ("\n-----BEGIN PRIVATE KEY-----\nhunter2", "line 2: the private key has no END"),
            (
                "-----BEGIN PRIVATE KEY-----\nhunter2!\n-----END PRIVATE KEY-----",
                "not valid base64",
            ),
            ("-----BEGIN ENCRYPTED PRIVATE KEY-----\nhunter2", "line 1: the key is encrypted"),
            ("-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED", "the key is encrypted"),
        ] {
            let error = blocks::<PrivateKeyDer>(text.as_bytes(), "PRIVATE KEY").unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
