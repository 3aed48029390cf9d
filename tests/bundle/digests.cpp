// The EVP functions that Wick calls, on OpenSSL's bare digests. The real ones would bring all 4.5 MiB of
// libcrypto into the bundle, for three checksums.
#define OPENSSL_SUPPRESS_DEPRECATED
// Another library in the process may need the real ones.
#pragma GCC visibility push(hidden)
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/md5.h>
#include <openssl/sha.h>
#pragma GCC visibility pop

struct evp_md_st {
  unsigned size;
};

struct evp_md_ctx_st {
  const EVP_MD* algorithm;
  MD5_CTX md5;
  SHA_CTX sha1;
  SHA256_CTX sha256;
};

namespace {

constexpr EVP_MD md5{MD5_DIGEST_LENGTH};
constexpr EVP_MD sha1{SHA_DIGEST_LENGTH};
constexpr EVP_MD sha256{SHA256_DIGEST_LENGTH};

}  // namespace

const char* OpenSSL_version(int type) {
  return type == OPENSSL_VERSION ? OPENSSL_VERSION_TEXT : OPENSSL_VERSION_STR;
}

const EVP_MD* EVP_md5() { return &md5; }
const EVP_MD* EVP_sha1() { return &sha1; }
const EVP_MD* EVP_sha256() { return &sha256; }

EVP_MD_CTX* EVP_MD_CTX_new() { return new EVP_MD_CTX(); }
void EVP_MD_CTX_free(EVP_MD_CTX* context) { delete context; }

int EVP_DigestInit_ex(EVP_MD_CTX* context, const EVP_MD* algorithm, ENGINE* /*engine*/) {
  context->algorithm = algorithm;
  if (algorithm == &md5) return MD5_Init(&context->md5);
  return algorithm == &sha1 ? SHA1_Init(&context->sha1) : SHA256_Init(&context->sha256);
}

int EVP_DigestUpdate(EVP_MD_CTX* context, const void* bytes, size_t count) {
  if (context->algorithm == &md5) return MD5_Update(&context->md5, bytes, count);
  return context->algorithm == &sha1 ? SHA1_Update(&context->sha1, bytes, count)
                                     : SHA256_Update(&context->sha256, bytes, count);
}

int EVP_DigestFinal_ex(EVP_MD_CTX* context, unsigned char* digest, unsigned* size) {
  *size = context->algorithm->size;
  if (context->algorithm == &md5) return MD5_Final(digest, &context->md5);
  return context->algorithm == &sha1 ? SHA1_Final(digest, &context->sha1)
                                     : SHA256_Final(digest, &context->sha256);
}

int EVP_Digest(const void* bytes, size_t count, unsigned char* digest, unsigned* size,
               const EVP_MD* algorithm, ENGINE* engine) {
  EVP_MD_CTX context;
  unsigned unwanted = 0;
  if (EVP_DigestInit_ex(&context, algorithm, engine) != 1 || EVP_DigestUpdate(&context, bytes, count) != 1)
    return 0;
  return EVP_DigestFinal_ex(&context, digest, size != nullptr ? size : &unwanted);
}
