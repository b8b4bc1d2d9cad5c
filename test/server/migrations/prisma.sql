-- CreateEnum
CREATE TYPE "Tier" AS ENUM ('FREE', 'PAID');

-- CreateTable
CREATE TABLE "Card" (
    "id" SERIAL NOT NULL,
    "acctId" INTEGER NOT NULL,
    "tier" "Tier" NOT NULL DEFAULT 'FREE',

    CONSTRAINT "Card_pkey" PRIMARY KEY ("id")
);

-- CreateIndex
CREATE UNIQUE INDEX "Card_acctId_key" ON "Card"("acctId");

-- AddForeignKey
ALTER TABLE "Card" ADD CONSTRAINT "Card_acctId_fkey" FOREIGN KEY ("acctId") REFERENCES "acct"("id") ON DELETE RESTRICT ON UPDATE CASCADE;
